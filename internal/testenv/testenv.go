// Package testenv holds what the project's tests share.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of the first of names that is installed. If none is,
// it skips the test, or fails it where SETTLE_REQUIRE_TOOLS=1, as in CI.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("SETTLE_REQUIRE_TOOLS") == "1" {
		t.Fatalf("%s is not on PATH, and SETTLE_REQUIRE_TOOLS=1 forbids skipping; install it", names[0])
	}
	t.Skipf("%s is not on PATH; install it to run this test", names[0])
	return ""
}
