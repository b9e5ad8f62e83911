package operator

import (
	"context"
	"crypto/rand"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

// A pass is one reconciliation of one Database.
//
// An operation writes each decision in the status, and calls commit before it acts
// on it. So after a crash the next pass carries on, and does not decide again.
type pass struct {
	*settle.Pass
	db          *v1.Database
	settings    map[string]string
	credentials *corev1.Secret
	members     *appsv1.StatefulSet // as it is live
}

func reconcile(ctx context.Context, sp *settle.Pass, db *v1.Database) error {
	p := &pass{Pass: sp, db: db}
	if db.Spec.Config != "" {
		// Reading it is all it takes to watch it. While it is missing, the Database is Blocked.
		conf, err := settle.Get[*corev1.ConfigMap](ctx, p.Pass, p.key(db.Spec.Config))
		if err != nil {
			return err
		}
		p.settings = conf.Data
	}
	if err := p.ensureCredentials(ctx); err != nil {
		return err
	}
	if err := p.Ensure(ctx, service(db)); err != nil { // writes only if something differs
		return err
	}
	if db.Status.Version == "" {
		if err := p.begin(ctx); err != nil {
			return err
		}
	}
	if err := p.ensureMembers(ctx); err != nil {
		return err
	}

	// Each runs whatever the others return, so a failed migration holds up no failover.
	if err := errors.Join(p.failOver(ctx), p.backUp(ctx), p.migrate(ctx), p.upgrade(ctx)); err != nil {
		return err
	}
	if err := settle.ChildReady(p.members); err != nil {
		return err
	}
	if replicas(db) > db.Spec.Members {
		return settle.Progressing("ScalingDown", "the primary stays until a replica can take over")
	}
	return p.Prune(ctx)
}

func (p *pass) key(name string) settle.Key { return settle.Key{Namespace: p.db.Namespace, Name: name} }

// commit saves the status, and only then has the members follow it.
func (p *pass) commit(ctx context.Context) error {
	p.reportPrimary()
	if err := p.Checkpoint(ctx); err != nil {
		return err
	}
	return p.ensureMembers(ctx)
}

func (p *pass) ensureMembers(ctx context.Context) error {
	sts := statefulSet(p.db, p.credentials, p.settings)
	if err := p.Ensure(ctx, sts); err != nil { // fills sts from what is live
		return err
	}
	p.members = sts
	p.db.Status.Members = sts.Status.ReadyReplicas // saved after the pass, if changed
	p.reportPrimary()
	return nil
}

func (p *pass) reportPrimary() {
	p.db.Status.Primary = ""
	if p.db.Status.Failover == nil {
		p.db.Status.Primary = primaryHost(p.db)
	}
}

// ensureCredentials generates a password only if there is none. A stale read
// cannot cost the old one: Ensure does not overwrite a Secret that Get missed.
func (p *pass) ensureCredentials(ctx context.Context) error {
	var password []byte
	switch existing, err := settle.Get[*corev1.Secret](ctx, p.Pass, settle.KeyOf(p.db)); {
	case err == nil:
		password = existing.Data[corev1.BasicAuthPasswordKey]
	case apierrors.IsNotFound(err):
		password = []byte(rand.Text())
	default:
		return err
	}
	p.credentials = secret(p.db, password)
	return p.Ensure(ctx, p.credentials)
}

// ensureClaim makes a claim that outlives the Database. One that exists keeps its
// size and access modes, whether an earlier Database or the user made it.
func (p *pass) ensureClaim(ctx context.Context, name string, size resource.Quantity) error {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labelsOf(p.db)}, Spec: claimSpec(size)}
	// The cache holds only the claims that have our labels.
	switch existing, err := settle.Get[*corev1.PersistentVolumeClaim](ctx, p.Pass, p.key(name), settle.Live()); {
	case err == nil:
		claim.Spec.AccessModes, claim.Spec.Resources = existing.Spec.AccessModes, existing.Spec.Resources
	case !apierrors.IsNotFound(err):
		return err
	}
	return p.Ensure(ctx, claim, settle.Retain(), settle.Adopt())
}
