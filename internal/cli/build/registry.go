package build

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// remoteReference returns one that names its registry. A bare name may be
// a mistyped path, or a default that was never changed, so it leads nowhere.
func remoteReference(text string) (name.Reference, bool) {
	ref, err := name.ParseReference(text, name.WithDefaultRegistry(""))
	return ref, err == nil && ref.Context().RegistryStr() != "" && text[0] != '.'
}

func (r reference) pushable() (name.Reference, error) {
	ref, ok := remoteReference(r.String())
	switch {
	case !ok:
		return nil, refuse(`the image %s names no registry to push to; pass an --image such as "registry.example.com/team/operator:1.2.0", or set one in settle.yaml`, r)
	case r.digest != "":
		return nil, refuse("the image %s has a digest, which only the build can tell; pass an --image with a tag alone", r)
	}
	return ref, nil
}

func remoteOptions(ctx context.Context) []remote.Option {
	return []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)}
}

// An artifact is an image, or an index of one for each platform.
type artifact interface {
	remote.Taggable
	Digest() (v1.Hash, error)
}

// push returns the target with the digest.
func push(ctx context.Context, target name.Reference, a artifact) (string, error) {
	if err := remote.Push(target, a, remoteOptions(ctx)...); err != nil {
		return "", fmt.Errorf("pushing %s: %w", target, withLoginHint(target, err))
	}
	digest, err := a.Digest()
	return fmt.Sprint(target, "@", digest), err
}

func withLoginHint(ref name.Reference, err error) error {
	if refusal, ok := errors.AsType[*transport.Error](err); ok && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
		return fmt.Errorf("%w; log in to %s with docker, podman or skopeo, as a user who has access", err, ref.Context().RegistryStr())
	}
	return err
}

// openBase returns the images in a local layout, or those that a reference leads to.
func openBase(ctx context.Context, base string) ([]v1.Image, error) {
	if _, err := os.Stat(base); err == nil {
		index, err := layout.ImageIndexFromPath(base)
		if err != nil {
			return nil, refuse(`the base %s is not the directory of an OCI layout, which "skopeo copy --all SOURCE oci:DIRECTORY" makes: %w`, base, err)
		}
		return imagesIn(index)
	}
	ref, ok := remoteReference(base)
	if !ok {
		return nil, refuse(`the base %q is neither a directory nor a reference with a registry, such as "registry.example.com/base:1"`, base)
	}
	found, err := remote.Get(ref, remoteOptions(ctx)...)
	if err != nil {
		return nil, fmt.Errorf("fetching the base: %w", withLoginHint(ref, err))
	}
	if !found.MediaType.IsIndex() {
		image, err := found.Image()
		return []v1.Image{image}, err
	}
	index, err := found.ImageIndex()
	if err != nil {
		return nil, err
	}
	return imagesIn(index)
}

func imagesIn(index v1.ImageIndex) (images []v1.Image, err error) {
	list, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	for _, entry := range list.Manifests {
		switch {
		case entry.MediaType.IsIndex():
			nested, err := index.ImageIndex(entry.Digest)
			if err != nil {
				return nil, err
			}
			more, err := imagesIn(nested)
			if err != nil {
				return nil, err
			}
			images = append(images, more...)
		case entry.MediaType.IsImage() && (entry.Platform == nil || entry.Platform.OS == "linux"):
			image, err := index.Image(entry.Digest)
			if err != nil {
				return nil, err
			}
			images = append(images, image)
		}
	}
	return images, nil
}

// baseFor returns the one of a base's images that is for the platform, and its configuration.
func baseFor(images []v1.Image, platform v1.Platform) (found v1.Image, config *v1.ConfigFile, err error) {
	var offered []string
	seen := map[v1.Hash]bool{}
	for _, image := range images {
		c, configErr := image.ConfigFile()
		digest, digestErr := image.Digest()
		if err := errors.Join(configErr, digestErr); err != nil {
			return nil, nil, fmt.Errorf("reading the base: %w", err)
		}
		has := v1.Platform{OS: c.OS, Architecture: c.Architecture, Variant: c.Variant}
		if offered = append(offered, has.String()); !seen[digest] && runsOn(has, platform) {
			if found != nil {
				return nil, nil, fmt.Errorf("the base has several images for %s; give one that has a single tag", platform)
			}
			found, config, seen[digest] = image, c.DeepCopy(), true
		}
	}
	if found == nil {
		return nil, nil, fmt.Errorf("the base has no image for %s, only for %q; choose another --base or --platform", platform, offered)
	}
	return found, config, nil
}

func runsOn(has, want v1.Platform) bool {
	return has.OS == want.OS && has.Architecture == want.Architecture && variantOf(has) == variantOf(want)
}

// variantOf fills in the usual variant of an architecture.
func variantOf(p v1.Platform) string {
	if p.Variant != "" {
		return p.Variant
	}
	return map[string]string{"amd64": "v1", "arm64": "v8", "arm": "v7"}[p.Architecture]
}
