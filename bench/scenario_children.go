package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/bench/internal/replay"
	databasev1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

// loadedAnnotation is what another program puts on each child.
const loadedAnnotation = "example.com/loaded"

// A parent is an operator that gives the one Database in its namespace many ConfigMaps, and prunes any others.
type parent struct {
	namespace string
	children  int
	// report is given the number of children that have loadedAnnotation.
	report func(loaded int)
}

func (p parent) child(i int) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: fmt.Sprint("tenant-", i)}}
}

func tenantSettings(child *corev1.ConfigMap) map[string]string {
	return map[string]string{"role": child.Name, "connectionLimit": "20", "searchPath": child.Name + ",public"}
}

// parentScenario annotates each child, which calls for no repair.
func parentScenario(name string, size int) scenario {
	prepare := func(ctx context.Context, s *stage, c contender) (setting, error) {
		f, err := s.family(ctx, c, size)
		if err != nil {
			return setting{}, err
		}
		server, err := replay.Start(s.plane.Config(), f.recording)
		if err != nil {
			return setting{}, err
		}
		return inTurn(server, f.namespace, f.changes), nil
	}
	measure := func(ctx context.Context, t *trial) error {
		return measureChanges(ctx, t, name, 0, size, func(report func(int)) (func(context.Context) error, error) {
			return t.contender.newParent(t.server, parent{t.namespace, size, report})
		})
	}
	return scenario{name: name, maxRuns: changeRuns, prepareFor: prepare, measure: measure}
}

// A family is the children that one library made on the real server, and a change to each.
type family struct {
	namespace string
	recording replay.Recording
	changes   []client.Object
}

type familyID struct {
	module string
	size   int
}

// family has c make its children, unless an earlier trial's will do.
func (s *stage) family(ctx context.Context, c contender, size int) (*family, error) {
	id := familyID{c.module, size}
	if f := s.families[id]; f != nil {
		return f, nil
	}
	s.say("Creating %d children with %s", size, c.module)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "children-"}}
	if err := s.client.Create(ctx, namespace); err != nil {
		return nil, err
	}
	owner := &databasev1.Database{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "owner"}, Spec: databasev1.DatabaseSpec{Members: 1}}
	made := newMilestone(0)
	run, err := c.newParent(s.plane.Config(), parent{namespace.Name, size, made.report})
	if err := errors.Join(err, s.client.Create(ctx, owner)); err != nil {
		return nil, err
	}
	if err := while(ctx, run, made.await); err != nil {
		return nil, err
	}
	var children corev1.ConfigMapList
	if err := s.client.List(ctx, &children, client.InNamespace(namespace.Name)); err != nil {
		return nil, err
	}
	s.families[id], err = recordFamily(namespace.Name, children.Items)
	return s.families[id], err
}

func recordFamily(namespace string, children []corev1.ConfigMap) (*family, error) {
	blank := &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
	f := &family{namespace: namespace, recording: replay.Recording{Path: "/api/v1/namespaces/" + namespace + "/configmaps", Blank: blank}}
	for _, i := range shuffled(len(children)) {
		child := &children[i]
		child.TypeMeta = blank.TypeMeta
		frame, err := replay.Encode(watch.Added, child)
		if err != nil {
			return nil, err
		}
		metav1.SetMetaDataAnnotation(&child.ObjectMeta, loadedAnnotation, "true")
		child.ManagedFields = append(child.ManagedFields, metav1.ManagedFieldsEntry{
			Manager: "loader", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", Time: new(metav1.Now()),
			FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:` + loadedAnnotation + `":{}}}}`),
		})
		f.recording.Items, f.changes = append(f.recording.Items, frame), append(f.changes, child)
	}
	return f, nil
}

func (s settler) newParent(cfg *rest.Config, family parent) (func(context.Context) error, error) {
	scheme, schemeErr := newScheme()
	m, err := s.newManager(cfg, settle.Options{Scheme: scheme, Namespaces: []string{family.namespace}})
	if err := errors.Join(schemeErr, err); err != nil {
		return nil, err
	}
	return m.Run, settle.Register(m, settle.Controller[*databasev1.Database]{
		Name: "parent", Workers: workers, Owns: []settle.Object{&corev1.ConfigMap{}},
		Reconcile: func(ctx context.Context, p *settle.Pass, _ *databasev1.Database) error {
			loaded := 0
			for i := range family.children {
				child := family.child(i)
				child.Data = tenantSettings(child)
				if err := p.Ensure(ctx, child); err != nil {
					return err
				}
				if metav1.HasAnnotation(child.ObjectMeta, loadedAnnotation) {
					loaded++
				}
			}
			family.report(loaded)
			return p.Prune(ctx)
		},
	})
}

func (p peer) newParent(cfg *rest.Config, family parent) (_ func(context.Context) error, err error) {
	if p.options.Scheme, err = newScheme(); err != nil {
		return nil, err
	}
	p.options.Cache.DefaultNamespaces = map[string]cache.Config{family.namespace: {}}
	p.options.Controller.SkipNameValidation = new(true) // one process makes several families
	m, err := manager.New(cfg, p.options)
	if err != nil {
		return nil, err
	}
	return m.Start, builder.ControllerManagedBy(m).For(&databasev1.Database{}).Owns(&corev1.ConfigMap{}).
		Complete(reconcile.AsReconciler(m.GetClient(), parentReconciler{m.GetClient(), family}))
}

type parentReconciler struct {
	client.Client
	family parent
}

func (r parentReconciler) Reconcile(ctx context.Context, db *databasev1.Database) (reconcile.Result, error) {
	loaded, wanted := 0, sets.New[string]()
	for i := range r.family.children {
		child := r.family.child(i)
		if _, err := controllerutil.CreateOrUpdate(ctx, r.Client, child, func() error {
			child.Data = tenantSettings(child)
			return controllerutil.SetControllerReference(db, child, r.Scheme())
		}); err != nil {
			return reconcile.Result{}, err
		}
		wanted.Insert(child.Name)
		if metav1.HasAnnotation(child.ObjectMeta, loadedAnnotation) {
			loaded++
		}
	}
	r.family.report(loaded)
	return reconcile.Result{}, r.prune(ctx, db, wanted)
}

func (r parentReconciler) prune(ctx context.Context, db *databasev1.Database, wanted sets.Set[string]) error {
	var all corev1.ConfigMapList
	if err := r.List(ctx, &all, client.InNamespace(db.Namespace)); err != nil {
		return err
	}
	for i := range all.Items {
		if child := &all.Items[i]; metav1.IsControlledBy(child, db) && !wanted.Has(child.Name) {
			if err := r.Delete(ctx, child); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}
