package demo

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

// A scene is one look at a Database and all that stems from it.
type scene struct {
	database     *v1.Database // nil if there is none
	secrets      []*corev1.Secret
	services     []*corev1.Service
	statefulSets []*appsv1.StatefulSet
	pods         []*corev1.Pod
}

func labelled(db *v1.Database) settle.ReadOption {
	return settle.Matching(labels.SelectorFromSet(labels.Set{"app.kubernetes.io/instance": db.Name}))
}

// look reads owners before their children, so that no status is seen before what it reports on.
func look(ctx context.Context, r settle.Reader, db *v1.Database) (s scene, err error) {
	switch found, err := settle.Get[*v1.Database](ctx, r, settle.KeyOf(db)); {
	case err == nil:
		s.database = found
	case !apierrors.IsNotFound(err):
		return scene{}, err
	}
	mine := []settle.ReadOption{settle.InNamespace(db.Namespace), labelled(db)}
	if s.statefulSets, err = settle.List[*appsv1.StatefulSet](ctx, r, mine...); err != nil {
		return scene{}, err
	}
	if s.services, err = settle.List[*corev1.Service](ctx, r, mine...); err != nil {
		return scene{}, err
	}
	if s.secrets, err = settle.List[*corev1.Secret](ctx, r, mine...); err != nil {
		return scene{}, err
	}
	if s.pods, err = settle.List[*corev1.Pod](ctx, r, mine...); err != nil {
		return scene{}, err
	}
	if len(s.pods) > 0 && len(s.statefulSets) == 0 { // it may have come during this look
		s.statefulSets, err = settle.List[*appsv1.StatefulSet](ctx, r, mine...)
	}
	return s, err
}

// ready reports whether the Database says that it is Ready, and its children bear that out.
func (s scene) ready(members int32) bool {
	if s.database == nil {
		return false
	}
	c := meta.FindStatusCondition(s.database.Status.Conditions, "Ready")
	return c != nil && c.Status == metav1.ConditionTrue && c.ObservedGeneration == s.database.Generation &&
		len(s.secrets) == 1 && len(s.services) == 1 && len(s.statefulSets) == 1 &&
		len(s.pods) == int(members) && !slices.ContainsFunc(s.pods, func(pod *corev1.Pod) bool { return !podReady(pod) })
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
