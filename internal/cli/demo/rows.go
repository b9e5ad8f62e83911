package demo

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

// asksFor begins the state of a Database whose spec the operator has yet to answer.
const asksFor = "asks for"

// A row is one object in a few words.
type row struct {
	uid               types.UID
	kind, name, state string
	last              string // what to add when it has gone
}

// rows describes the scene, owners first.
func (s scene) rows() (rows []row) {
	add := func(kind string, obj metav1.Object, state, last string) {
		if obj.GetDeletionTimestamp() != nil {
			state = "terminating"
		}
		rows = append(rows, row{obj.GetUID(), kind, obj.GetName(), state, last})
	}
	if s.database != nil {
		add("Database", s.database, databaseState(s.database), "")
	}
	for _, secret := range s.secrets {
		add("Secret", secret, "holds "+strings.Join(slices.Sorted(maps.Keys(secret.Data)), " and "), "")
	}
	for _, service := range s.services {
		uid := fmt.Sprintf("UID %.8s", service.UID) // tells a recreated Service from the one that was deleted
		add("Service", service, uid, uid)
	}
	for _, sts := range s.statefulSets {
		add("StatefulSet", sts, fmt.Sprintf("%d of %d ready", sts.Status.ReadyReplicas, *sts.Spec.Replicas), "")
	}
	for _, pod := range s.pods {
		add("Pod", pod, podState(pod), "")
	}
	return rows
}

func databaseState(db *v1.Database) string {
	for _, c := range db.Status.Conditions {
		switch {
		case c.Status != metav1.ConditionTrue || c.ObservedGeneration != db.Generation:
		case c.Type == "Ready":
			return fmt.Sprintf("Ready: %d members", db.Status.Members)
		default:
			return c.Type + ": " + c.Message
		}
	}
	return fmt.Sprintf("%s %d members", asksFor, db.Spec.Members)
}

func podState(pod *corev1.Pod) string {
	if podReady(pod) {
		return "Ready on " + pod.Spec.NodeName
	}
	return "starting"
}

// changes returns a line for each difference, with causes before effects: a new
// spec is first, objects come and go from the owner down, and their states change from the Pods up.
func changes(before, after []row) (lines []string) {
	line := func(sign string, r row, text string) string {
		return strings.TrimSpace(fmt.Sprintf("%s %-11s  %-12s  %s", sign, r.kind, r.name, text))
	}
	find := func(rows []row, r row) int {
		return slices.IndexFunc(rows, func(other row) bool { return other.uid == r.uid })
	}
	for _, r := range before {
		if find(after, r) < 0 {
			lines = append(lines, line("-", r, r.last))
		}
	}
	for _, r := range after {
		if find(before, r) < 0 {
			lines = append(lines, line("+", r, r.state))
		}
	}
	for _, r := range slices.Backward(after) {
		switch i := find(before, r); {
		case i < 0 || before[i].state == r.state:
		case strings.HasPrefix(r.state, asksFor):
			lines = slices.Insert(lines, 0, line("~", r, r.state))
		default:
			lines = append(lines, line("~", r, r.state))
		}
	}
	return lines
}
