//go:build !linux

package operator

import "testing"

func TestScripts(t *testing.T) {
	t.Skip("the scripts are written for the tools of PostgreSQL's Linux image; run this test on Linux")
}
