package usage

import (
	"math"
	"syscall"
	"time"
)

// CPU returns the user and system time of all threads, the garbage collector's included.
func CPU() time.Duration {
	var created, exited, kernel, user syscall.Filetime
	self, _ := syscall.GetCurrentProcess()
	_ = syscall.GetProcessTimes(self, &created, &exited, &kernel, &user) // it fails only for bad arguments
	ticks := func(t syscall.Filetime) int64 { return int64(t.HighDateTime)<<32 | int64(t.LowDateTime) }
	return time.Duration(ticks(kernel)+ticks(user)) * 100
}

// maxResident is not measured on Windows.
func maxResident() float64 { return math.NaN() }
