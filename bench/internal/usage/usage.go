// Package usage reads what this process has used, and what it runs on.
package usage

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strings"
)

// LiveHeap returns the bytes that survive collection. It collects twice, since pools give up their
// content in the second cycle.
func LiveHeap() float64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// PeakResident returns the most bytes that the process has had in memory at once.
func PeakResident() float64 {
	// On Linux, getrusage would start from the peak of the parent.
	var kibibytes float64
	if _, err := fmt.Sscan(field("/proc/self/status", "VmHWM"), &kibibytes); err == nil {
		return kibibytes * 1024
	}
	return maxResident()
}

// Machine describes the hardware and the Go release.
func Machine() string {
	model := cmp.Or(field("/proc/cpuinfo", "model name"), runtime.GOARCH)
	return fmt.Sprintf("%d cores of %s, %s/%s, %s", runtime.NumCPU(), model, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

// field returns the value of a line "name: value" in a file, or nothing.
func field(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
