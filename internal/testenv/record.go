package testenv

import (
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Recorded fails the test unless names are the lines of a file of names that users rely on.
func Recorded(t testing.TB, file string, names []string) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	recorded, current := sets.New(strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })...), sets.New(names...)
	if gone := recorded.Difference(current); len(gone) > 0 {
		t.Errorf("users rely on these, so put them back:\n%s", strings.Join(sets.List(gone), "\n"))
	}
	if added := current.Difference(recorded); len(added) > 0 {
		t.Errorf("if these can be kept for good, add them to %s:\n%s", file, strings.Join(sets.List(added), "\n"))
	}
}
