package build

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// projectDir is the working directory in the image of a project with no Go in it.
const projectDir = "/project"

// content returns the watches file and what its entries run, each where the entry says that it is.
func (r *Release) content() (tree, error) {
	sources := map[string]string{path.Base(r.project.Watches): r.project.Path(r.project.Watches)}
	for _, needs := range r.parts.Contents {
		maps.Copy(sources, needs.Files)
	}
	content := tree{}
	for name, source := range sources {
		text, readErr := os.ReadFile(source)
		info, err := os.Stat(source)
		if err := errors.Join(readErr, err); err != nil {
			return nil, err
		}
		f := file{text: text}
		if info.Mode()&0o100 != 0 {
			f.mode = 0o755
		}
		if !path.IsAbs(name) {
			name = path.Join(projectDir, path.Dir(r.project.Watches), name)
		}
		content[path.Clean(name)[1:]] = f
	}
	return content, nil
}

// checkPrograms fails unless base, which may be nil, has on its PATH each program that the project runs.
func (r *Release) checkPrograms(base v1.Image, env []string) error {
	var missing []string
	for _, needs := range r.parts.Contents {
		missing = append(missing, needs.Programs...)
	}
	if missing = slices.Compact(slices.Sorted(slices.Values(missing))); len(missing) == 0 {
		return nil
	}
	if base == nil {
		return refuse("the operator runs %s, which settle does not provide; pass a --base that has it", strings.Join(missing, " and "))
	}
	search := "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" // what runtimes give an image that sets none
	for _, variable := range env {
		if own, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = own
		}
	}
	flat := mutate.Extract(base)
	defer flat.Close()
	for archive := tar.NewReader(flat); len(missing) > 0; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("the operator runs %s, which is not on the base's PATH; pass a --base that has it", strings.Join(missing, " and "))
		} else if err != nil {
			return fmt.Errorf("reading the base: %w", err)
		}
		name := path.Join("/", header.Name)
		if slices.ContainsFunc(strings.Split(search, ":"), func(dir string) bool { return path.Clean(dir) == path.Dir(name) }) {
			missing = slices.DeleteFunc(missing, func(program string) bool { return program == path.Base(name) })
		}
	}
	return nil
}
