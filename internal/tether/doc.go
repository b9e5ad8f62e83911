// Package tether starts programs that cannot outlive this one.
package tether
