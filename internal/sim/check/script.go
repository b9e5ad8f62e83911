package check

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/patch"
)

// A script is what the scenario did in one stage, in a form that another run can repeat without it.
type script struct {
	steps []step
	// opaque says that it did more: it waited, broke something, or wrote what is the controller's.
	opaque  bool
	started time.Time
	written string // the first cluster's resourceVersion after the steps
}

// A step takes an object from before to after. Either may be nil.
type step struct {
	at            ref
	before, after *unstructured.Unstructured
}

func (s script) isRepeatable() bool { return !s.opaque && len(s.steps) > 0 }

func (r *Run) markOpaque() { r.locked(func() { r.script.opaque = true }) }

// noteStepLocked adds the change that one of the scenario's writes made.
func (r *Run) noteStepLocked(write *visit, s step) {
	if s.before != nil {
		foreign := r.world.made[s.at] || metav1.GetControllerOfNoCopy(s.before) != nil
		finalizers := s.after != nil && !slices.Equal(s.before.GetFinalizers(), s.after.GetFinalizers())
		r.script.opaque = r.script.opaque || foreign || finalizers
	}
	if words := strings.Fields(write.what); strings.Contains(words[1], "/") || words[0] == "deletecollection" {
		r.script.opaque = true
	} else if words[0] == "delete" {
		s.after = nil
	}
	r.script.steps, r.script.written = append(r.script.steps, s), r.world.version
}

// endSteps is for the start of a Settle.
func (r *Run) endSteps() {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Writes take no longer than this, so the scenario has waited for something.
	waited := time.Since(r.script.started) > time.Duration(r.traffic.steps+1)*r.timing.latency
	r.script.opaque = r.script.opaque || r.failing > 0 || waited && r.checker.hasFakeClock()
}

// repeat takes steps.
func (r *Run) repeat(steps ...step) {
	for _, s := range steps {
		all := r.allClusters()
		i := slices.IndexFunc(all, func(c *Cluster) bool { return c.name == s.at.cluster })
		if i < 0 {
			r.Fatalf("There is no cluster %q yet.", s.at.cluster)
		}
		r.must("A step", all[i].takeStep(s))
	}
}

func (c *Cluster) takeStep(s step) (err error) {
	obj := s.before
	if obj == nil {
		obj = s.after
	}
	client := c.client(c.resourceFor(obj.GroupVersionKind()), s.at.NamespacedName)
	switch {
	case s.before == nil:
		created := &unstructured.Unstructured{Object: wanted(s.after)}
		_, err = client.Create(c.ctx, created, metav1.CreateOptions{FieldManager: stepManager})
	case s.after == nil:
		err = client.Delete(c.ctx, s.at.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	default:
		difference := c.encode(patch.Diff(wanted(s.before), wanted(s.after)))
		_, err = client.Patch(c.ctx, s.at.Name, types.MergePatchType, difference, metav1.PatchOptions{FieldManager: stepManager})
	}
	return err
}

// wanted returns a copy of obj without what the server sets.
func wanted(obj *unstructured.Unstructured) patch.Object {
	content := obj.DeepCopy().Object
	delete(content, "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(content, "metadata", field)
	}
	return content
}
