package test

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	builtin "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle"
)

// This file builds children from short manifests, and the controllers that ensure them.
// In a manifest, NAMESPACE stands for the test's namespace, which also names what is at cluster scope.

const (
	aPodTemplate = `{metadata: {labels: {app: a}}, spec: {containers: [{name: main, image: app}]}}`
	aWorkload    = `selector: {matchLabels: {app: a}}, template: ` + aPodTemplate

	// It is paused, so that upstream's controller makes no Pods.
	aDeployment    = `{apiVersion: apps/v1, kind: Deployment, spec: {paused: true, ` + aWorkload + `}}`
	aStatefulSet   = `{apiVersion: apps/v1, kind: StatefulSet, spec: {` + aWorkload + `}}`
	aJob           = `{apiVersion: batch/v1, kind: Job, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: app}]}}}}`
	aPod           = `{apiVersion: v1, kind: Pod, spec: {restartPolicy: Never, containers: [{name: main, image: app}]}}`
	aService       = `{apiVersion: v1, kind: Service, spec: {selector: {app: a}, ports: [{port: 80}]}}`
	aConfigMap     = `{apiVersion: v1, kind: ConfigMap, data: {value: ours}}`
	aSecret        = `{apiVersion: v1, kind: Secret, stringData: {value: ours}}`
	aClaim         = `{apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}`
	aNetworkPolicy = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {policyTypes: [Ingress, Egress]}}`
	aClusterRole   = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NAMESPACE}}`
	aWidget        = `{apiVersion: test.example.com/v1, kind: Widget, metadata: {name: w}}`

	// JSONPath into a workload.
	podPath       = ".spec.template.spec"
	containerPath = podPath + ".containers[0]"
)

func called(name string) string { return `{metadata: {name: ` + name + `}}` }

func placedIn(namespace string) string { return `{metadata: {namespace: ` + namespace + `}}` }

func inPod(fields string) string { return `{spec: {template: {spec: {` + fields + `}}}}` }

func inContainer(fields string) string {
	return inPod(`containers: [{name: main, image: app, ` + fields + `}]`)
}

func asJSON(e *env, manifest string) []byte {
	e.Helper()
	data, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(manifest, "NAMESPACE", e.NS)))
	e.OK(err)
	return data
}

// untyped parses a manifest, with changes merged in. By default it is named "child", in the test's namespace.
func untyped(e *env, manifest string, changes ...string) *unstructured.Unstructured {
	e.Helper()
	data := asJSON(e, manifest)
	for _, change := range changes {
		if change != "" {
			var err error
			data, err = jsonpatch.MergePatch(data, asJSON(e, change))
			e.OK(err)
		}
	}
	u := &unstructured.Unstructured{}
	e.OK(u.UnmarshalJSON(data))
	u.SetName(cmp.Or(u.GetName(), "child"))
	u.SetNamespace(cmp.Or(u.GetNamespace(), e.NS))
	return u
}

// specimen is untyped, in the kind's Go type if it is built in. An empty list stays empty and not nil.
func specimen(e *env, manifest string, changes ...string) settle.Object {
	e.Helper()
	u := untyped(e, manifest, changes...)
	if !builtin.Scheme.Recognizes(u.GroupVersionKind()) {
		return u
	}
	data, err := u.MarshalJSON()
	e.OK(err)
	obj, _, err := builtin.Codecs.UniversalDeserializer().Decode(data, nil, nil)
	e.OK(err)
	return obj.(settle.Object)
}

func afresh(obj settle.Object) settle.Object { return obj.DeepCopyObject().(settle.Object) }

type ensureOptions = []settle.EnsureOption

// intending returns a controller that ensures the intent at the index of the widget's size.
// Past the last it ensures nothing. Then it prunes.
func intending(opts ensureOptions, intents ...settle.Object) settle.Controller[*Widget] {
	return settle.Controller[*Widget]{
		Owns: []settle.Object{intents[0]},
		Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
			if w.Spec.Size < len(intents) {
				if err := p.Ensure(ctx, afresh(intents[w.Spec.Size]), opts...); err != nil {
					return err
				}
			}
			return p.Prune(ctx)
		},
	}
}

func ensureEach(ctx context.Context, p *settle.Pass, children ...settle.Object) (err error) {
	for _, child := range children {
		err = errors.Join(err, p.Ensure(ctx, afresh(child)))
	}
	return err
}

// ensurePassword keeps a password under one key of the Secret "child", and makes one up if there is none.
func ensurePassword(ctx context.Context, p *settle.Pass, w *Widget, key string) error {
	value := []byte(rand.Text())
	switch old, err := settle.Get[*corev1.Secret](ctx, p, settle.Key{Namespace: w.Namespace, Name: "child"}); {
	case err == nil && old.Data[key] != nil:
		value = old.Data[key]
	case err != nil && !apierrors.IsNotFound(err):
		return err
	}
	return p.Ensure(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "child"}, Data: map[string][]byte{key: value}})
}

// settled starts an operator, creates the widget "w", and waits until that is Ready.
func settled(e *env, c settle.Controller[*Widget], changes ...func(*settle.Options)) *operator {
	e.Helper()
	o := e.operator(changes...).widgets(c).start()
	e.widget("w", WidgetSpec{})
	e.awaitReady("w")
	return o
}

// restarted stops o, starts another process, and waits until that has dealt with the widget "w".
func restarted(e *env, o *operator, c settle.Controller[*Widget], changes ...func(*settle.Options)) *operator {
	e.Helper()
	e.OK(o.Stop())
	o = e.operator(changes...).widgets(c).start()
	o.rerun("w")
	return o
}

// resize sets the size of the widget "w", by which these controllers choose their intent.
func resize(e *env, size int) {
	e.Helper()
	e.Patch(&Widget{ObjectMeta: e.Meta("w")}, fmt.Sprintf(`{"spec":{"size":%d}}`, size))
}

// edit merges a change into the object that like names, as the user.
func edit(e *env, like settle.Object, change string) {
	e.Helper()
	e.Patch(afresh(like), string(asJSON(e, change)))
}

func alsoCaching(namespace string) func(*settle.Options) {
	return func(o *settle.Options) { o.Namespaces = append(o.Namespaces, namespace) }
}

func asProgram(name string) func(*settle.Options) {
	return func(o *settle.Options) { o.Name = name }
}
