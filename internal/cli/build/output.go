package build

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/settle-k8s/settle/internal/dev/atomicfile"
)

// recordFile lists what the last build wrote to its directory, as sha256sum would. It is stored there.
const recordFile = ".settle-build"

func (f files) write(dir string) error {
	return replace(dir, func(staging string) (err error) {
		for name, text := range f {
			file := filepath.Join(staging, filepath.FromSlash(name))
			err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, text, 0o644))
		}
		return err
	})
}

// replace puts what fill writes in place of what the last build wrote to dir. It leaves
// other files alone, and changes nothing if it would lose one of those or an edit.
func replace(dir string, fill func(staging string) error) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return fmt.Errorf("the output must be a directory: %w", err)
	}
	root, err := os.OpenRoot(dir) // the record cannot then name a file outside
	if err != nil {
		return err
	}
	defer root.Close()
	staging, err := os.MkdirTemp(dir, recordFile+"-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := fill(staging); err != nil {
		return err
	}
	next, err := checksums(os.DirFS(staging))
	if err != nil {
		return err
	}
	last, err := readRecord(root)
	if err != nil {
		return err
	}
	if err := checkEdits(root, last, next); err != nil {
		return err
	}
	for name := range last {
		if next[name] != "" {
			continue
		}
		if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	var record bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(next)) {
		if err := errors.Join(root.MkdirAll(filepath.Dir(name), 0o755), root.Rename(filepath.Join(filepath.Base(staging), name), name)); err != nil {
			return err
		}
		fmt.Fprintf(&record, "%s  %s\n", next[name], name)
	}
	return atomicfile.Write(filepath.Join(dir, recordFile), record.Bytes(), 0o644)
}

func checkEdits(root *os.Root, last, next map[string]string) error {
	names := maps.Clone(last)
	maps.Copy(names, next)
	var lost []string
	for _, name := range slices.Sorted(maps.Keys(names)) {
		switch sum, err := checksum(root.FS(), name); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case sum != last[name] && sum != next[name]:
			lost = append(lost, name)
		}
	}
	if len(lost) > 0 {
		return fmt.Errorf("nothing was written, because %s holds files that were edited or that settle did not write: %s; "+
			"move them away, or choose another --output", root.Name(), strings.Join(lost, ", "))
	}
	return nil
}

func readRecord(root *os.Root) (map[string]string, error) {
	text, err := root.ReadFile(recordFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	sums := map[string]string{}
	for line := range strings.Lines(string(text)) {
		if sum, name, ok := strings.Cut(strings.TrimSpace(line), "  "); ok {
			sums[name] = sum
		}
	}
	return sums, nil
}

func checksums(dir fs.FS) (map[string]string, error) {
	sums := map[string]string{}
	return sums, fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			sums[name], err = checksum(dir, name)
		}
		return err
	})
}

func checksum(dir fs.FS, name string) (string, error) {
	file, err := dir.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}
