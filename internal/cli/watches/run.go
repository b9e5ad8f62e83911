package watches

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
)

// NewManager returns a manager with a controller for each of watches.
func NewManager(cfg *rest.Config, s Settings, watches []*Watch) (*settle.Manager, error) {
	for _, w := range watches {
		if w.selector != nil { // not Manages, which would take the finalizer from an object of another operator's
			like := &unstructured.Unstructured{}
			like.SetGroupVersionKind(w.Kind)
			s.Options.Kinds = append(slices.Clip(s.Options.Kinds), settle.KindOptions{Kind: like, Labels: w.selector})
		}
	}
	m, err := settle.NewManager(cfg, s.Options)
	if err != nil {
		return nil, err
	}
	for i, w := range watches {
		c := Controller{
			Name: nameOf(w, watches[:i]), Kind: w.Kind, Workers: cmp.Or(w.workers, s.Workers), Resync: *cmp.Or(w.period, &s.Period),
			Conditions: func(*unstructured.Unstructured) *[]metav1.Condition { return nil },
		}
		if err := w.Content.Register(m, c); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// nameOf returns a controller's name, which is stored on its children.
func nameOf(w *Watch, earlier []*Watch) string {
	name := strings.ToLower(w.Kind.Kind)
	if slices.ContainsFunc(earlier, func(other *Watch) bool { return strings.EqualFold(other.Kind.Kind, name) }) {
		return fmt.Sprintf("%.54s-%.4x", name, sha256.Sum256([]byte(w.Kind.Group)))
	}
	return name
}

// Run runs the file that s names until ctx ends.
func Run(ctx context.Context, s Settings, types ...Type) error {
	watches, err := Read(s.File, types...)
	if err != nil {
		return err
	}
	cfg, err := s.Options.LoadConfig()
	if err != nil {
		return err
	}
	m, err := NewManager(cfg, s, watches)
	if err != nil {
		return err
	}
	return m.Run(ctx)
}
