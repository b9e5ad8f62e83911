package controlplane

import (
	"os"
	"path/filepath"
	"testing"
)

func TestDirectoryRefuses(t *testing.T) {
	for name, test := range map[string]struct{ file, content, want string }{
		"someone's files":  {"notes.txt", "mine", "is not a saved cluster"},
		"another format":   {recordFile, `{"format": 2}`, "saved in format 2"},
		"a damaged record": {recordFile, `{"form`, "is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			path := t.TempDir()
			file := filepath.Join(path, test.file)
			must(t, os.WriteFile(file, []byte(test.content), 0o600))
			_, err := openDirectory(path)
			wantError(t, err, path, test.want)
			if got, _ := os.ReadFile(file); string(got) != test.content {
				t.Errorf("%s now holds %q", test.file, got)
			}
		})
	}
}

func TestDirectoryHasOneUserAtATime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "cluster")
	first, err := openDirectory(path)
	must(t, err)
	_, err = openDirectory(path)
	wantError(t, err, "already running")
	must(t, first.close())

	second, err := openDirectory(path)
	must(t, err)
	must(t, second.close())
}

func TestOnlyAbandonedTemporaryDirectoriesAreRemoved(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("TMP", temp)
	open := func(path string) *directory {
		d, err := openDirectory(path)
		must(t, err)
		return d
	}
	running, abandoned, saved := open(""), open(""), open(filepath.Join(temp, temporaryPrefix+"saved"))
	must(t, abandoned.lock.Close()) // as when its owner is killed
	must(t, saved.close())

	must(t, open("").close())
	for d, want := range map[*directory]bool{running: true, abandoned: false, saved: true} {
		if _, err := os.Stat(d.root); (err == nil) != want {
			t.Errorf("%s exists: got %v, want %v", d.root, err == nil, want)
		}
	}
	must(t, running.close())
}
