package build

import (
	"crypto/rand"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/test/harness"
)

// OLM's own validators are in test/bundle.

func TestWhatABundleCannotHoldIsNamed(t *testing.T) {
	t.Parallel()
	stable := BundleOptions{Channels: []string{"stable"}}
	_, err := awkward(t).Bundle(stable)
	harness.Fails(t, err, "the Role awkward in the namespace vault", "the namespace selector of the webhook pods.example.com",
		"the match conditions of the webhook all.example.com", "the rules of the webhook all.example.com", "the webhook far.example.com: OLM calls only")
	harness.Must(t, harness.Equal("problems", strings.Count(err.Error(), "\n"), 5))

	r := database(t)
	_, err = r.Bundle(BundleOptions{Channels: []string{"stable"}, Replaces: "1.2.0"})
	harness.Fails(t, err, "before 1.2.0")
	_, err = r.Bundle(BundleOptions{Channels: []string{"a b"}})
	harness.Fails(t, err, "channels")

	r.project.Namespaces = []string{"a"}
	_, err = r.Bundle(stable)
	harness.Fails(t, err, "the conversion of databases.db.example.com")

	var noise strings.Builder
	for noise.Len() < 2*maxBundle {
		noise.WriteString(rand.Text())
	}
	r.project.Namespaces, r.parts.CRDs[0].Annotations = nil, map[string]string{"noise": noise.String()}
	_, err = r.Bundle(stable)
	harness.Fails(t, err, "at most 1024", "databases.db.example.com")
}

func TestSamplesAreOptional(t *testing.T) {
	t.Parallel()
	r := tiny(t, exampleImage)
	for _, sample := range [][2]string{{"kustomization.yaml", "resources: []"}, {"other.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: a}}"}} {
		writeFile(t, r.project.Path(project.Samples), sample[0], sample[1])
		var csv fields
		harness.Must(t, yaml.Unmarshal(must(r.Bundle(BundleOptions{Channels: []string{"stable"}}))(t).files["manifests/tiny.clusterserviceversion.yaml"], &csv))
		harness.Must(t, harness.Equal("the examples", at(csv, "metadata", "annotations")["alm-examples"], any("[]")))
	}
}
