package operator

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

// begin restores a new Database, if it asks for that, and chooses its first version.
// It needs no checkpoint, since the StatefulSet shows that both have been done.
func (p *pass) begin(ctx context.Context) error {
	switch sts, err := settle.Get[*appsv1.StatefulSet](ctx, p.Pass, settle.KeyOf(p.db)); {
	case err == nil && runs(sts, p.db):
		recoverStatus(p.db, sts)
	case ignoreNotFound(err) != nil:
		return err
	case p.db.Spec.Restore != nil:
		if err := p.restore(ctx); err != nil {
			return err
		}
	}
	p.db.Status.Version = cmp.Or(p.db.Status.Version, p.db.Spec.Version)
	return nil
}

// runs reports whether sts holds db's data. One that comes from a backup of the
// cluster has no owner reference, and counts unless db asks for other data.
func runs(sts *appsv1.StatefulSet, db *v1.Database) bool {
	if ref := metav1.GetControllerOf(sts); ref != nil {
		return ref.UID == db.UID
	}
	return labelsOf(db).AsSelector().Matches(labels.Set(sts.Labels)) && origin(db).AsSelector().Matches(labels.Set(sts.Annotations))
}

// origin returns the annotations that say which backup db started from, if any.
func origin(db *v1.Database) labels.Set {
	if source := db.Spec.Restore; source != nil {
		return labels.Set{"db.example.com/restored-from": source.Database, "db.example.com/restored-backup": cmp.Or(source.Backup, "newest")}
	}
	return nil
}

// recoverStatus reads back what the members were last told.
func recoverStatus(db *v1.Database, sts *appsv1.StatefulSet) {
	pod := &corev1.Pod{Spec: sts.Spec.Template.Spec}
	db.Status.Version = sts.Spec.Template.Labels[versionLabel]
	if term, err := strconv.ParseInt(envOf(pod, "PRIMARY_TERM"), 10, 32); err == nil {
		db.Status.Term = int32(term)
	}
	for ordinal := range *sts.Spec.Replicas {
		if strings.HasPrefix(envOf(pod, "PRIMARY"), "host="+memberName(db, ordinal)+".") {
			db.Status.PrimaryMember = ordinal
		}
	}
}
