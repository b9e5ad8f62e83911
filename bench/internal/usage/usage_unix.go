//go:build unix

package usage

import (
	"runtime"
	"syscall"
	"time"
)

// CPU returns the user and system time of all threads, the garbage collector's included.
func CPU() time.Duration {
	used := self()
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

func maxResident() float64 {
	if runtime.GOOS == "darwin" {
		return float64(self().Maxrss)
	}
	return float64(self().Maxrss) * 1024
}

func self() (used syscall.Rusage) {
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // it fails only for bad arguments
	return used
}
