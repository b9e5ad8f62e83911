// Package record reads and writes the Secrets in which Helm keeps the revisions of a release.
package record

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	release "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/settle-k8s/settle/internal/helm/render"
)

// These are Helm's.
const (
	secretType   = "helm.sh/release.v1"
	dataKey      = "release"
	StatusLabel  = "status"
	VersionLabel = "version"
)

// maxDecoded bounds what a record can make its reader hold.
const maxDecoded = 64 << 20

// A Record is one revision. It is stored in clusters, and Helm ignores what it adds to Helm's format.
type Record struct {
	release.Release
	// Settle is nil in a record that Helm wrote.
	Settle *State `json:"settle,omitempty"`
}

// State is what a revision was rendered from, and how far it has come.
type State struct {
	// Inputs is a digest of the chart, the values and the trigger.
	Inputs string `json:"inputs"`
	// Capabilities is a digest of what the server served.
	Capabilities string       `json:"capabilities,omitempty"`
	Lookups      []Lookup     `json:"lookups,omitempty"`
	Draws        render.Draws `json:"draws,omitempty"`
	// Install says that no earlier revision was deployed.
	Install bool `json:"install,omitempty"`
	// Generation is the owner's, when the revision was made.
	Generation int64 `json:"generation,omitempty"`
	// Done holds each hook that has succeeded as EVENT/INDEX, and each event that is over as EVENT.
	Done []string `json:"done,omitempty"`
	// HookFailure ends the revision.
	HookFailure string `json:"hookFailure,omitempty"`
}

// A Lookup is a read that a template made, and a digest of what it found.
type Lookup struct {
	render.Query
	Digest string `json:"digest,omitempty"`
	Absent bool   `json:"absent,omitempty"`
}

// Selector matches the records of a release.
func Selector(name string) labels.Selector {
	return labels.SelectorFromSet(labels.Set{"owner": "helm", "name": name})
}

// Is reports whether a Secret is the record of any release.
func Is(secret metav1.Object) bool {
	return secret.GetLabels()["owner"] == "helm" && secret.GetName() == secretName(secret.GetLabels()["name"], Version(secret))
}

// Version returns the revision that a Secret holds.
func Version(secret metav1.Object) int {
	version, _ := strconv.Atoi(secret.GetLabels()[VersionLabel]) // no record is named for revision 0
	return version
}

func secretName(name string, version int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, version)
}

// Decode reads a record, and returns its stored form too.
func Decode(secret *corev1.Secret) (r *Record, data []byte, err error) {
	data = secret.Data[dataKey]
	text, err := base64.StdEncoding.AppendDecode(nil, data)
	if unzipped, zipErr := gzip.NewReader(bytes.NewReader(text)); err == nil && zipErr == nil {
		text, err = io.ReadAll(io.LimitReader(unzipped, maxDecoded))
	}
	if r = new(Record); err == nil && json.Unmarshal(text, r) != nil { // whose error could quote it
		err = errors.New("it is not the JSON of a release")
	}
	if err == nil && (r.Info == nil || r.Chart == nil || r.Chart.Metadata == nil || secret.Name != secretName(r.Name, r.Version) || r.Namespace != secret.Namespace) {
		err = errors.New("it is incomplete, or is that of another release")
	}
	for _, hook := range r.Hooks {
		if hook == nil {
			err = errors.New("it has an empty hook")
		}
	}
	return r, data, err
}

// Encode returns the stored form of r. It leaves out the chart's files, for which a Secret may have no room.
func (r *Record) Encode() ([]byte, error) {
	lean := *r
	lean.Chart = &chart.Chart{Metadata: r.Chart.Metadata, Values: r.Chart.Values}
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	err := errors.Join(json.NewEncoder(zipper).Encode(lean), zipper.Close())
	return base64.StdEncoding.AppendEncode(nil, zipped.Bytes()), err
}

// Secret returns the Secret that holds data, which is the stored form of r.
func (r *Record) Secret(data []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.Namespace, Name: secretName(r.Name, r.Version),
			Labels: map[string]string{"owner": "helm", "name": r.Name, StatusLabel: r.Info.Status.String(), VersionLabel: strconv.Itoa(r.Version)},
		},
		Type: secretType,
		Data: map[string][]byte{dataKey: data},
	}
}
