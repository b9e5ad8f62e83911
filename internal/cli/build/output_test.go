package build

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/settle-k8s/settle/test/harness"
)

func TestABuildReplacesOnlyWhatTheLastOneWrote(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	holds := func(name, want string) {
		t.Helper()
		text, _ := os.ReadFile(filepath.Join(dir, name)) // a missing file is empty
		harness.Must(t, harness.Equal(name, string(text), want))
	}
	writeFile(t, dir, "templates/mine.yaml", "mine")
	harness.Must(t, files{"templates/a.yaml": []byte("1"), "templates/b.yaml": []byte("1")}.write(dir))
	harness.Must(t, files{"templates/a.yaml": []byte("2")}.write(dir))
	holds("templates/a.yaml", "2")
	holds("templates/b.yaml", "")

	harness.Fails(t, files{"templates/a.yaml": []byte("3"), "templates/mine.yaml": []byte("3")}.write(dir), "templates/mine.yaml")
	holds("templates/a.yaml", "2")
	writeFile(t, dir, "templates/a.yaml", "edited")
	harness.Fails(t, files{"c.yaml": []byte("4")}.write(dir), "templates/a.yaml")
	holds("templates/a.yaml", "edited")
	holds("templates/mine.yaml", "mine")
	holds("c.yaml", "")
}
