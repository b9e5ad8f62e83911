package test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/test/harness"
)

// A shop is the program that stored testdata/first-release. What it ensures must never change.
type shop struct {
	away string // a second namespace

	deployment, statefulSet, service, secret, claim, optional, far, role settle.Object
}

func newShop(e *env, away string) *shop {
	return &shop{
		away: away,
		deployment: specimen(e, aDeployment, `{spec: {paused: null, replicas: 2}}`, inContainer(`
			ports: [{name: http, containerPort: 8080}], resources: {limits: {memory: 1024Mi}}, readinessProbe: {httpGet: {port: http}},
			env: [{name: LEVEL, value: info}, {name: PASSWORD, valueFrom: {secretKeyRef: {name: child, key: password}}}]`)),
		statefulSet: specimen(e, aStatefulSet, `{spec: {serviceName: child, selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}},
			volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`),
		service:  specimen(e, aService),
		secret:   specimen(e, aSecret),
		claim:    specimen(e, aClaim),
		optional: specimen(e, aConfigMap),
		far:      specimen(e, aConfigMap, placedIn(away)),
		role:     specimen(e, aClusterRole, `{rules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]}`),
	}
}

func (s *shop) children() []settle.Object {
	return []settle.Object{s.deployment, s.statefulSet, s.service, s.secret, s.claim, s.optional, s.far, s.role}
}

// controller notes its idempotency key in the status. A widget with a size has no ConfigMaps.
func (s *shop) controller() settle.Controller[*Widget] {
	return settle.Controller[*Widget]{
		Owns: []settle.Object{s.deployment, s.statefulSet, s.service, s.secret, s.claim, s.optional, s.role},
		Reconcile: func(ctx context.Context, p *settle.Pass, w *Widget) error {
			w.Status.Note = p.IdempotencyKey("bucket")
			err := errors.Join(
				ensurePassword(ctx, p, w, "password"),
				ensureEach(ctx, p, s.deployment, s.statefulSet, s.service, s.role),
				p.Ensure(ctx, afresh(s.claim), settle.Retain()),
			)
			if w.Spec.Size == 0 {
				err = errors.Join(err, ensureEach(ctx, p, s.optional, s.far))
			}
			return errors.Join(err, p.Prune(ctx))
		},
		Finalize: nothing[*Widget],
	}
}

func (s *shop) start(e *env) *operator {
	return e.operator(alsoCaching(s.away)).widgets(s.controller()).start()
}

// firstRelease returns the stored owner and children, moved to the test's namespaces. If uid
// is set, it takes the place of the owner's.
//
// The hashes and the idempotency key derive from those, so they are derived again as the first
// release did it. The fixture checks that: it must hold the results for its own names.
func (s *shop) firstRelease(e *env, uid types.UID) (owner settle.Object, children []settle.Object) {
	e.Helper()
	stored, storedErr := os.ReadFile("testdata/first-release/stored.yaml")
	intents, intentsErr := os.ReadFile("testdata/first-release/hashed.jsonl")
	objects, parseErr := manifest.Parse("stored.yaml", stored)
	e.OK(errors.Join(storedErr, intentsErr, parseErr))

	formerUID := string(objects[0].GetUID())
	renames := []string{"captured-home", e.NS, "captured-away", s.away, formerUID, cmp.Or(string(uid), formerUID)}
	rename := strings.NewReplacer(renames...)
	derive := func(formula func([sha256.Size]byte) string, input string) {
		former := formula(sha256.Sum256([]byte(input)))
		e.OK(harness.Equal("the fixture holds "+former, strings.Contains(string(stored), former), true))
		renames = append(renames, former, formula(sha256.Sum256([]byte(rename.Replace(input)))))
	}
	derive(func(sum [sha256.Size]byte) string { return fmt.Sprintf("%x", sum[:16]) }, formerUID+"\x00bucket")
	for intent := range strings.Lines(string(intents)) {
		derive(func(sum [sha256.Size]byte) string { return "v1:" + base64.RawURLEncoding.EncodeToString(sum[:16]) }, strings.TrimSpace(intent))
	}

	objects, err := manifest.Parse("stored.yaml", []byte(strings.NewReplacer(renames...).Replace(string(stored))))
	e.OK(err)
	for _, obj := range objects[1:] {
		children = append(children, obj.Unstructured)
	}
	return objects[0].Unstructured, children
}

// leftByTheFirstRelease fills the namespaces as the first release left them, and returns the idempotency key that it used.
func leftByTheFirstRelease(e *env) (s *shop, token string) {
	e.Helper()
	s = newShop(e, e.NewNamespace())
	owner, _ := s.firstRelease(e, "")
	owner, children := s.firstRelease(e, recreate(e, owner).GetUID())
	for _, child := range children {
		recreate(e, child)
	}
	return s, printed(e, owner.(*unstructured.Unstructured), "{.status.note}")
}

// awaitPods returns the two Pods of the Deployment, and the one of the StatefulSet.
func awaitPods(e *env) (pods []settle.Object) {
	e.Helper()
	e.Eventually(func() error {
		found, err := settle.List[*unstructured.Unstructured](e.Context(), e.User, settle.InNamespace(e.NS), settle.OfKind(corev1.SchemeGroupVersion.WithKind("Pod")))
		pods = nil
		for _, pod := range found {
			pods = append(pods, pod)
		}
		return errors.Join(err, harness.Equal("Pods", len(pods), 3))
	})
	return pods
}

// unchanged checks that these very objects differ in nothing but their metadata and status.
func unchanged(e *env, originals ...settle.Object) error {
	failures := survive(e, originals...)
	for _, original := range originals {
		before, now := afresh(original).(*unstructured.Unstructured), current(e, original)
		for _, u := range []*unstructured.Unstructured{before, now} {
			delete(u.Object, "metadata")
			delete(u.Object, "status")
		}
		if !reflect.DeepEqual(before, now) {
			failures = errors.Join(failures, fmt.Errorf("%v became %v", before, now))
		}
	}
	return failures
}

func TestUpgradeFromTheFirstReleaseDisturbsNothing(t *testing.T) {
	e := newEnv(t)
	s, token := leftByTheFirstRelease(e)
	originals := slices.Concat(awaitPods(e), currentOfEach(e, s.children()...))

	o := s.start(e)
	e.OK(harness.Equal("idempotency key", e.awaitReady("w").Status.Note, token))
	o.rerun("w")
	var written harness.Tally
	for _, r := range storedWrites(o, "") {
		// Conflicts come from upstream's controllers, which write status meanwhile.
		if r.Resource != "widgets" && r.Resource != "events" && r.Code != http.StatusConflict && written.Add(r.Path) > 1 {
			t.Errorf("a second write: %v", r)
		}
	}
	staysQuiet(e, o)

	o = restarted(e, o, s.controller(), alsoCaching(s.away))
	e.OK(errors.Join(
		harness.Equal("writes after a restart", fmt.Sprint(o.Writes()), "[]"),
		harness.Equal("idempotency key", e.awaitReady("w").Status.Note, token),
		unchanged(e, originals...),
	))
	awaitFinalizers(e, "w", ourFinalizer)
}

func TestChildrenOfTheFirstReleaseArePrunedAndCollected(t *testing.T) {
	t.Parallel()
	for name, upgraded := range map[string]bool{"after the upgrade": true, "by the first pass": false} {
		// start returns the shop, and what runs its operator if that is yet to start.
		start := func(e *env) (*shop, func()) {
			s, _ := leftByTheFirstRelease(e)
			if !upgraded {
				return s, func() { s.start(e) }
			}
			staysQuiet(e, s.start(e))
			return s, func() {}
		}
		t.Run("pruned "+name, func(t *testing.T) {
			e := newEnv(t)
			s, run := start(e)
			wanted := currentOfEach(e, s.deployment, s.statefulSet, s.service, s.secret, s.claim, s.role)
			resize(e, 1)
			run()
			awaitDeleted(e, s.optional, s.far)
			e.awaitReady("w")
			e.OK(unchanged(e, wanted...))
		})
		t.Run("collected "+name, func(t *testing.T) {
			e := newEnv(t)
			s, run := start(e)
			retained := current(e, s.claim)
			deleteOwner(e, metav1.DeletePropagationBackground)
			run()
			awaitDeleted(e, specimen(e, aWidget), s.far, s.role, s.deployment, s.statefulSet, s.service, s.secret, s.optional)
			e.OK(survive(e, retained))
		})
	}
}

func TestOwnerOfTheFirstReleaseCanBeOrphanedAfterTheUpgrade(t *testing.T) {
	e := newEnv(t)
	s, _ := leftByTheFirstRelease(e)
	o := s.start(e)
	staysQuiet(e, o)
	e.OK(o.Stop())
	originals := currentOfEach(e, s.children()...)
	deleteOwner(e, metav1.DeletePropagationOrphan)
	awaitFinalizers(e, "w", ourFinalizer)
	s.start(e)
	harness.AwaitGone[*Widget](e, e.Key("w"))
	e.OK(survive(e, originals...))
}

func TestFieldOfTheFirstReleaseGoesIfTheUpgradeDropsIt(t *testing.T) {
	e := newEnv(t)
	s, _ := leftByTheFirstRelease(e)
	s.optional = specimen(e, aConfigMap, `{data: {value: null, renamed: ours}}`)
	s.deployment.(*appsv1.Deployment).Spec.Replicas = nil
	staysQuiet(e, s.start(e))
	e.OK(errors.Join(holds(e, s.optional, "{.data}", `{"renamed":"ours"}`), holds(e, s.deployment, "{.spec.replicas}", "2")))
}

func TestOwnerOfTheFirstReleaseKeepsItsKeyInALaterBackup(t *testing.T) {
	e := newEnv(t)
	s, token := leftByTheFirstRelease(e)
	o := s.start(e)
	staysQuiet(e, o)
	e.OK(o.Stop())
	restore(e, lose(e, slices.Concat(witnesses(e), s.children(), []settle.Object{specimen(e, aWidget)})...)...)
	s.start(e)
	e.OK(harness.Equal("idempotency key", e.awaitReady("w").Status.Note, token))
}

func TestBackupThatTheFirstReleaseMadeIsRestored(t *testing.T) {
	e := newEnv(t)
	s := newShop(e, e.NewNamespace())
	owner, children := s.firstRelease(e, "")
	children = restore(e, children...)
	uid := restore(e, owner)[0].GetUID()
	pods := awaitPods(e)

	staysQuiet(e, s.start(e))
	e.OK(errors.Join(unchanged(e, children...), survive(e, pods...), holds(e, s.secret, "{.metadata.ownerReferences[*].uid}", string(uid))))

	retained := current(e, s.claim)
	resize(e, 1)
	awaitDeleted(e, s.optional, s.far)
	deleteOwner(e, metav1.DeletePropagationBackground)
	awaitDeleted(e, specimen(e, aWidget), s.role, s.deployment, s.statefulSet, s.service, s.secret)
	e.OK(survive(e, retained))
}
