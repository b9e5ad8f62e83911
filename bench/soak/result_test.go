//go:build unix

package main

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestVerdictFindsEachFailure(t *testing.T) {
	by := func(process int, pass, began, ended int64) write {
		return write{Process: process, Key: "a", PassBegan: time.Unix(pass, 0), Began: time.Unix(began, 0), Ended: time.Unix(ended, 0)}
	}
	successor, late, fenced, underWay := by(2, 10, 11, 12), by(1, 0, 15, 16), by(1, 0, 15, 16), by(1, 0, 1, 16)
	fenced.Fenced = true
	for name, c := range map[string]struct {
		result
		want string
	}{
		"a clean handover":              {result{writes: []write{by(1, 0, 1, 2), successor}}, "<nil>"},
		"a fenced write":                {result{writes: []write{fenced, successor}}, "<nil>"},
		"a late write":                  {result{writes: []write{late, successor}}, "process 1 wrote for a"},
		"a duplicate":                   {result{writes: []write{fenced, successor}, duplicated: []string{"a"}}, "a got a child twice"},
		"a duplicate within the limit":  {result{writes: []write{underWay, successor}, duplicated: []string{"a"}}, "<nil>"},
		"two duplicates and one excuse": {result{writes: []write{underWay, successor}, duplicated: []string{"a", "a"}}, "a got a child twice"},
		"more goroutines":               {result{before: footprint{40, 100}, after: footprint{60, 100}}, "grew"},
		"more heap":                     {result{before: footprint{40, 100}, after: footprint{40, 200}}, "grew"},
	} {
		if got := fmt.Sprint(c.verdict()); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %q", name, got, c.want)
		}
	}
}
