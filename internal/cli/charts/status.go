package charts

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/helm"
	"github.com/settle-k8s/settle/internal/cli/watches"
	"github.com/settle-k8s/settle/internal/engine/outcome"
)

// Operator SDK's conditions, and its field of the status.
const (
	initialized     = "Initialized"
	deployed        = "Deployed"
	releaseFailed   = "ReleaseFailed"
	irreconcilable  = "Irreconcilable"
	deployedRelease = "deployedRelease"
)

func isDeployed(obj *unstructured.Unstructured) bool {
	name, _, _ := unstructured.NestedString(obj.Object, "status", deployedRelease, "name")
	return name != ""
}

// report says in Operator SDK's terms how a pass went. It leaves out the manifest and the notes, which can hold secrets.
func report(obj *unstructured.Unstructured, s helm.Status, result error) error {
	state, reason := outcome.StateOf(result), settle.ReasonOf(result)
	if state == outcome.Conflict {
		return nil
	}
	reported, _, _ := unstructured.NestedInt64(obj.Object, "status", deployedRelease, "revision")
	if reported == 0 && isDeployed(obj) { // by Operator SDK, which names no revision
		reported = int64(s.Deployed)
	}
	verb := "Upgrade"
	if s.Deployed == 0 || s.Deployed == 1 && s.Revision == 1 && (state == outcome.Ready || state == outcome.Progressing) {
		verb = "Install"
	}
	err := watches.EditConditions(obj, func(c *watches.Conditions) {
		c.Set(initialized, true, initialized, "")
		c.Remove("Paused")
		// It becomes True when a revision is first ready. Ready says what happens to that afterwards.
		switch {
		case state == outcome.Ready:
			c.Set(deployed, true, verb+"Successful", "")
		case state == outcome.Progressing && (!c.Holds(deployed) || int(reported) != s.Revision), s.Revision > 0 && int(reported) != s.Deployed:
			c.Set(deployed, false, reason, "")
		}
		switch isUpToDate := s.Revision > 0 && s.Deployed == s.Revision; {
		case state == outcome.Ready || state == outcome.Progressing:
			c.Remove(releaseFailed)
			c.Remove(irreconcilable)
		case state == outcome.Stalled && reason != "InvalidAnnotation", s.Revision > 0 && !isUpToDate:
			c.Set(releaseFailed, true, verb+"Error", result.Error())
			c.Remove(irreconcilable)
		default:
			c.Set(irreconcilable, true, "ReconcileError", result.Error())
			c.Remove(releaseFailed)
		}
	})
	unstructured.RemoveNestedField(obj.Object, "status", deployedRelease, "manifest")
	if err != nil || s.Deployed == 0 {
		return err
	}
	return unstructured.SetNestedMap(obj.Object, map[string]any{"name": obj.GetName(), "revision": int64(s.Deployed)}, "status", deployedRelease)
}
