package watches

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
)

// Annotations are those of one object that share a prefix. A value that is wrong counts as unset, and Err names it.
type Annotations struct {
	prefix string
	values map[string]string
	known  []string
	err    error
}

// AnnotationsOf returns those of obj under a prefix such as "helm.sdk.operatorframework.io/".
func AnnotationsOf(obj metav1.Object, prefix string) *Annotations {
	return &Annotations{prefix: prefix, values: obj.GetAnnotations()}
}

// Text returns a value, or "".
func (a *Annotations) Text(name string) string {
	a.known = append(a.known, name)
	return a.values[a.prefix+name]
}

// Bool is false if the annotation is not there.
func (a *Annotations) Bool(name string) bool {
	text := a.Text(name)
	value, err := strconv.ParseBool(text)
	if text != "" && err != nil {
		a.Refuse(name, `"true" or "false"`)
	}
	return value
}

// Recheck has the object reconciled as often as its reconcile-period says.
func (a *Annotations) Recheck(p *settle.Pass) {
	if period := a.Period(); period > 0 {
		p.RecheckAfter(period)
	}
}

// Period returns the reconcile-period, or zero.
func (a *Annotations) Period() time.Duration {
	const name = "reconcile-period"
	text := a.Text(name)
	switch period, err := time.ParseDuration(text); {
	case text != "" && (err != nil || period < 0):
		a.Refuse(name, `a time such as "30s" or "10m"`)
	case period > 0:
		return max(period, time.Second) // a tenant must not keep a worker to itself
	}
	return 0
}

// Refuse notes that an annotation is not what it must be.
func (a *Annotations) Refuse(name, want string) {
	a.err = settle.Stalled("InvalidAnnotation", "the annotation %s%s must be %s", a.prefix, name, want)
}

// Err returns a Stalled error for a value that is wrong, or for an annotation that nothing has asked for.
func (a *Annotations) Err() error {
	for _, key := range slices.Sorted(maps.Keys(a.values)) {
		if name, ok := strings.CutPrefix(key, a.prefix); ok && !slices.Contains(a.known, name) {
			return settle.Stalled("InvalidAnnotation", "the annotation %s cannot be honoured; remove it, or use one of %s", key, strings.Join(a.known, ", "))
		}
	}
	return a.err
}
