package strpack

import (
	"bytes"
	"runtime"
	"strings"
	"testing"
)

func TestStringsOutlastTheirSourceAndLaterOnes(t *testing.T) {
	var p Packer
	var all []string
	for size := range 2 * blockBytes {
		text := bytes.Repeat([]byte{byte(size)}, size)
		all = append(all, p.String(text))
		clear(text)
	}
	for size, got := range all {
		if got != strings.Repeat(string([]byte{byte(size)}), size) {
			t.Fatalf("the string of %d bytes became %q", size, got)
		}
	}
}

func TestAShortStringKeepsOneBlockAlive(t *testing.T) {
	liveHeap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	kept, long := make([]string, 1000), make([]byte, 10*blockBytes)
	before := liveHeap()
	for i := range kept {
		var p Packer
		kept[i] = p.String([]byte("name"))
		p.String(long)
		for range 50 {
			p.String(long[:maxPacked])
		}
	}
	if each := (liveHeap() - before) / len(kept); each > blockBytes*3/2 {
		t.Errorf("each string keeps %d bytes alive", each)
	}
	runtime.KeepAlive(kept)
}
