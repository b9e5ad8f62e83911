// Package childproc starts programs that cannot outlive this one.
package childproc
