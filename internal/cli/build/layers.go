package build

import (
	"archive/tar"
	"bytes"
	"cmp"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// A tree is the content of a layer, by path. A directory's ends in a slash, and those that hold files need not be listed.
type tree map[string]file

type file struct {
	text []byte
	mode int64 // if zero, any user may read it
}

// layer returns the same bytes for the same tree: all is root's, in order, and from the epoch.
func (t tree) layer() (v1.Layer, error) {
	all := maps.Clone(t)
	for name := range t {
		for dir := path.Dir(strings.TrimSuffix(name, "/")); dir != "."; dir = path.Dir(dir) {
			all[dir+"/"] = t[dir+"/"]
		}
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		f := all[name]
		header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(len(f.text)), Mode: cmp.Or(f.mode, 0o644), ModTime: time.Unix(0, 0)}
		if strings.HasSuffix(name, "/") {
			header.Typeflag, header.Mode = tar.TypeDir, cmp.Or(f.mode, 0o755)
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.text); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

// assemble returns an OCI image of the base's layers, if there is one, and then a layer for each tree.
func assemble(base v1.Image, config v1.ConfigFile, trees ...tree) (v1.Image, error) {
	var layers []mutate.Addendum
	if base != nil {
		inherited, err := base.Layers()
		if err != nil {
			return nil, err
		}
		for _, layer := range inherited {
			mediaType, err := layer.MediaType()
			if err != nil {
				return nil, err
			}
			if mediaType == types.DockerLayer { // the same format, under a name that OCI's tools may refuse
				mediaType = types.OCILayer
			}
			layers = append(layers, mutate.Addendum{Layer: layer, MediaType: mediaType, History: v1.History{Created: config.Created, Comment: "base"}})
		}
	}
	for _, t := range trees {
		layer, err := t.layer()
		if err != nil {
			return nil, err
		}
		layers = append(layers, mutate.Addendum{Layer: layer, History: v1.History{Created: config.Created, CreatedBy: "settle build"}})
	}
	config.RootFS, config.History = v1.RootFS{Type: "layers"}, nil
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &config)
	if err != nil {
		return nil, err
	}
	return mutate.Append(image, layers...)
}
