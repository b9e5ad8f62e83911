package build

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/cli/generate"
)

// maxBundle is what OLM can unpack, which it does into a ConfigMap, compressed.
const maxBundle = 1 << 20

// BundleOptions place a bundle in a catalog.
type BundleOptions struct {
	Channels []string // the first is the default
	Replaces string   // the version that it upgrades, if any
}

// A Bundle is in OLM's registry+v1 format.
type Bundle struct {
	release *Release
	labels  map[string]string
	files   files
}

var channelName = regexp.MustCompile(`^\w[\w.-]*$`)

// Bundle returns one, or an error that names each thing which OLM cannot install.
func (r *Release) Bundle(opts BundleOptions) (*Bundle, error) {
	if err := r.needVersion(); err != nil {
		return nil, err
	}
	if len(opts.Channels) == 0 || slices.ContainsFunc(opts.Channels, func(c string) bool { return !channelName.MatchString(c) }) {
		return nil, refuse(`the channels %q must be names such as "stable" or "fast-v2", separated by commas`, opts.Channels)
	}
	if problems := r.unbundlable(); len(problems) > 0 {
		return nil, errors.New("a bundle cannot hold these:\n  " + strings.Join(problems, "\n  "))
	}
	csv, err := r.serviceVersion(opts)
	if err != nil {
		return nil, err
	}
	const prefix = "operators.operatorframework.io.bundle."
	b := &Bundle{release: r, files: files{}, labels: map[string]string{
		prefix + "mediatype.v1": "registry+v1", prefix + "manifests.v1": "manifests/", prefix + "metadata.v1": "metadata/",
		prefix + "package.v1": r.project.Name, prefix + "channels.v1": strings.Join(opts.Channels, ","), prefix + "channel.default.v1": opts.Channels[0],
	}}
	err = b.files.addYAML("manifests/"+r.project.Name+".clusterserviceversion.yaml", csv)
	for _, obj := range r.bundledObjects() {
		err = errors.Join(err, b.add(obj))
	}
	if err = errors.Join(err, b.files.addYAML("metadata/annotations.yaml", fields{"annotations": b.labels})); err != nil {
		return nil, err
	}
	return b, b.checkSize()
}

// bundledObjects are those beside the ClusterServiceVersion. They include the Roles in the operator's
// own namespace, since OLM would grant any rule that is in its permissions in the watched ones too.
func (r *Release) bundledObjects() []runtime.Object {
	objects := []runtime.Object{r.parts.Budget}
	for _, crd := range r.parts.CRDs {
		crd = crd.DeepCopy()
		crd.Spec.Conversion = nil // OLM writes it, with its own Service
		objects = append(objects, crd)
	}
	for _, role := range r.parts.Permissions.Others {
		if role.Namespace != "" {
			binding := generate.Binding(r.project, role)
			binding.Subjects = []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: r.project.Name}} // of the binding's namespace
			objects = append(objects, role, binding)
		}
	}
	if r.project.Monitoring {
		objects = append(objects, r.parts.Monitoring.Objects()...)
	}
	return objects
}

// add leaves out the object's namespace, which is for OLM to choose.
func (b *Bundle) add(obj runtime.Object) error {
	f, err := generate.Fields(obj)
	if err != nil {
		return err
	}
	delete(at(f, "metadata"), "namespace")
	// OLM makes a ConfigMap's key of the file's name.
	name := regexp.MustCompile(`[^\w.-]`).ReplaceAllString(fmt.Sprint(at(f, "metadata")["name"], ".", f["kind"], ".yaml"), "_")
	return b.files.addYAML(path.Join("manifests", strings.ToLower(name)), f)
}

func (b *Bundle) checkSize() error {
	var total, most int
	var largest string
	for _, name := range slices.Sorted(maps.Keys(b.files)) {
		size := compressedSize(b.files[name])
		if total += size; size > most {
			largest, most = name, size
		}
	}
	if total > maxBundle {
		return fmt.Errorf("the bundle has %d KiB when compressed, and OLM takes at most %d; make its files smaller, first %s with %d KiB", total>>10, maxBundle>>10, largest, most>>10)
	}
	return nil
}

// Write writes the bundle to dir, with a Dockerfile for its image.
func (b *Bundle) Write(dir string) error {
	dockerfile := "FROM scratch\n"
	for _, key := range slices.Sorted(maps.Keys(b.labels)) {
		dockerfile += fmt.Sprintf("LABEL %s=%s\n", key, b.labels[key])
	}
	out := maps.Clone(b.files)
	out["Dockerfile"] = []byte(dockerfile + "COPY manifests /manifests/\nCOPY metadata /metadata/\n")
	return out.write(dir)
}

// Push pushes the bundle's image beside the operator's, and returns its name and digest.
func (b *Bundle) Push(ctx context.Context) (string, error) {
	target, err := reference{repository: b.release.image.repository + "-bundle", tag: "v" + b.release.version}.pushable()
	if err != nil {
		return "", err
	}
	content := tree{}
	for name, text := range b.files {
		content[name] = file{text: text}
	}
	image, err := assemble(nil, v1.ConfigFile{OS: "linux", Architecture: "amd64", Config: v1.Config{Labels: b.labels}}, content)
	if err != nil {
		return "", err
	}
	return push(ctx, target, image)
}
