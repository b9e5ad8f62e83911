package helm_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/helm"
	"github.com/settle-k8s/settle/settletest"
	"github.com/settle-k8s/settle/test/harness"
)

const withHooks = `
{{- define "job" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: app-{{ index . 0 }}
  annotations: {helm.sh/hook: "{{ index . 1 }}", helm.sh/hook-weight: "{{ index . 2 }}", helm.sh/hook-delete-policy: {{ index . 3 }}}
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}
{{- end }}
{{- template "job" list "migrate" "pre-install,pre-upgrade" 2 "before-hook-creation" }}
{{- template "job" list "prepare" "pre-install" 1 "hook-succeeded" }}
{{- template "job" list "announce" "post-install,post-delete" 0 "hook-succeeded" }}
{{- template "job" list "back-up" "pre-delete" 0 "hook-succeeded" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: app-config}, data: {size: "{{ .Values.size }}"}}
`

var app = settle.Key{Namespace: "default", Name: "app"}

func start(r *settletest.Run, c settle.Controller[*object]) {
	crd, err := os.ReadFile("testdata/sites.yaml")
	expect(r, err)
	r.Apply(string(crd))
	r.Start(func(ctx context.Context, cfg *rest.Config) error {
		m, err := settle.NewManager(cfg, settle.Options{Name: "operator", Logger: r.Logger()})
		if err == nil {
			err = settle.Register(m, c)
		}
		if err != nil {
			return err
		}
		return m.Run(ctx)
	})
}

func deleteSite(r *settletest.Run) {
	user, err := settle.NewManager(r.Config(), settle.Options{Name: "user"})
	expect(r, err)
	expect(r, user.Client().Delete(r.Context(), r.Get(siteKind, app)))
}

func expect(r *settletest.Run, err error) {
	if err != nil {
		r.Fatalf("%v", err)
	}
}

func TestARandomPasswordPassesCheck(t *testing.T) {
	chart := chartOf(t, withPassword)
	settletest.Check(t, func(r *settletest.Run) {
		start(r, controllerOf(chart))
		first := ""
		r.Invariant("the password stays", func() error {
			for _, secret := range settletest.List[*corev1.Secret](r) {
				if password := string(secret.Data["password"]); first == "" {
					first = password
				} else if password != "" && password != first {
					return fmt.Errorf("%s has another", secret.Name)
				}
			}
			return nil
		})
		r.Apply(siteManifest("app", "{}"))
		r.Settle()
		r.Restart()
		r.Settle()
		expect(r, is(r.Get(siteKind, app), "Ready", "True"))
		expect(r, history(settletest.List[*corev1.Secret](r), "app", "1 deployed"))
	})
}

// noteRuns returns the Jobs that have been seen, in order, with the config's size at that time.
func noteRuns(r *settletest.Run) *[]string {
	runs, seen := new([]string), map[types.UID]bool{}
	r.Invariant("runs are noted", func() error {
		size := "none"
		for _, config := range settletest.List[*corev1.ConfigMap](r) {
			if config.Name == "app-config" {
				size = config.Data["size"]
			}
		}
		for _, job := range settletest.List[*batchv1.Job](r) {
			if !seen[job.UID] {
				seen[job.UID], *runs = true, append(*runs, job.Name+" at "+size)
			}
		}
		return nil
	})
	return runs
}

func TestEachHookRunsOnceWhateverTheFault(t *testing.T) {
	chart := chartOf(t, withHooks)
	settletest.Check(t, func(r *settletest.Run) {
		start(r, controllerOf(chart))
		runs := noteRuns(r)
		for _, spec := range []string{"{size: 1}", "{size: 2}"} {
			r.Apply(siteManifest("app", spec))
			r.Settle()
		}
		expect(r, history(settletest.List[*corev1.Secret](r), "app", "1 superseded, 2 deployed"))
		deleteSite(r)
		r.Settle()
		expect(r, history(settletest.List[*corev1.Secret](r), "app", ""))
		expect(r, harness.Equal("runs", strings.Join(*runs, ", "),
			"app-prepare at none, app-migrate at none, app-announce at 1, app-migrate at 1, app-back-up at 2, app-announce at none"))
	}, settletest.Faults(settletest.Crash))
}

func TestAFailedHookStopsItsRevision(t *testing.T) {
	chart := chartOf(t, withHooks)
	settletest.Play(t, func(r *settletest.Run) {
		start(r, controllerOf(chart))
		r.Apply(siteManifest("app", "{size: 1}"))
		r.Settle()
		heal := settletest.FailWorkload[*batchv1.Job](r, settle.Key{Namespace: "default", Name: "app-migrate"})
		r.Apply(siteManifest("app", "{size: 2}"))
		r.Settle()
		heal()
		r.Restart()
		r.Settle()
		expect(r, is(r.Get(siteKind, app), "Stalled", "HookFailed", "app/templates/all.yaml", "app-migrate"))
		expect(r, history(settletest.List[*corev1.Secret](r), "app", "1 deployed, 2 failed"))
		config := settle.Key{Namespace: "default", Name: "app-config"}
		expect(r, harness.Equal("size", settletest.Get[*corev1.ConfigMap](r, config).Data["size"], "1"))

		r.Apply(strings.Replace(siteManifest("app", "{size: 2}"), "name: app", "name: app, annotations: {trigger: again}", 1))
		r.Settle()
		expect(r, history(settletest.List[*corev1.Secret](r), "app", "1 superseded, 2 superseded, 3 deployed"))
		expect(r, harness.Equal("size", settletest.Get[*corev1.ConfigMap](r, config).Data["size"], "2"))
	})
}

func TestTwoReleasesOfOneOwnerInTwoClusters(t *testing.T) {
	release := helm.Release{Chart: chartOf(t, withHooks), Name: "app", Values: map[string]int{"size": 1}}
	everywhere := func(do func(context.Context, *settle.Pass, helm.Release) error) func(context.Context, *settle.Pass, *object) error {
		return func(ctx context.Context, p *settle.Pass, _ *object) error {
			there, err := p.In(ctx, settle.Target{Kubeconfig: settle.Key{Namespace: "default", Name: "east"}})
			if err != nil {
				return err
			}
			return errors.Join(do(ctx, p, release), do(ctx, there, release), p.Prune(ctx))
		}
	}
	c := controllerOf(nil)
	c.Reconcile, c.Finalize = everywhere(helm.Ensure), everywhere(helm.Uninstall)
	settletest.Play(t, func(r *settletest.Run) {
		east := r.NewCluster("east")
		settletest.Create(r, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "east"}, Data: map[string][]byte{"kubeconfig": east.Kubeconfig()}})
		runs := noteRuns(east)
		start(r, c)
		r.Apply(siteManifest("app", "{}"))
		r.Settle()
		expect(r, is(r.Get(siteKind, app), "Ready", "True"))
		for _, cluster := range []*settletest.Run{r, east} {
			expect(r, history(settletest.List[*corev1.Secret](cluster), "app", "1 deployed"))
		}
		deleteSite(r)
		r.Settle()
		expect(r, harness.Equal("sites", len(r.List(siteKind)), 0))
		expect(r, history(settletest.List[*corev1.Secret](east), "app", ""))
		expect(r, harness.Equal("runs", strings.Join(*runs, ", "), "app-prepare at none, app-migrate at none, app-announce at 1, app-back-up at 1, app-announce at none"))
	})
}

func TestUpgradesAndDeletionsCanComeAtAnyTime(t *testing.T) {
	chart := chartOf(t, withHooks)
	settletest.Check(t, func(r *settletest.Run) {
		start(r, controllerOf(chart))
		for _, spec := range []string{"{size: 1}", "{size: 2}"} {
			r.Apply(siteManifest("app", spec))
			r.Settle()
		}
	}, settletest.Variations(settletest.EarlyStep, settletest.EarlyDelete, settletest.Recreate, settletest.DeleteChild, settletest.EditChild, settletest.FreshStart), settletest.Faults())
}

func TestAHookThatFailsIsDeletedIfItAsks(t *testing.T) {
	chart := chartOf(t, strings.Replace(withHooks, `2 "before-hook-creation"`, `2 "hook-failed"`, 1)+`
---
{apiVersion: v1, kind: ConfigMap, metadata: {generateName: note-, annotations: {helm.sh/hook: pre-install}}}
`)
	settletest.Play(t, func(r *settletest.Run) {
		start(r, controllerOf(chart))
		runs := noteRuns(r)
		settletest.FailWorkload[*batchv1.Job](r, settle.Key{Namespace: "default", Name: "app-migrate"})
		r.Apply(siteManifest("app", "{}"))
		r.Settle()
		r.Restart()
		r.Settle()
		expect(r, is(r.Get(siteKind, app), "Stalled", "HookFailed"))
		expect(r, harness.Equal("Jobs", len(settletest.List[*batchv1.Job](r)), 0))
		expect(r, harness.Equal("runs", strings.Join(*runs, ", "), "app-prepare at none, app-migrate at none"))
		notes := slices.DeleteFunc(settletest.List[*corev1.ConfigMap](r), func(c *corev1.ConfigMap) bool { return !strings.HasPrefix(c.Name, "note-") })
		expect(r, harness.Equal("objects with a generated name", len(notes), 1))

		deleteSite(r) // no delete hook runs for what was never deployed
		r.Settle()
		expect(r, harness.Equal("sites, and runs", fmt.Sprint(len(r.List(siteKind)), len(*runs)), "0 2"))
	})
}

func TestANewAPIMakesARevisionOnlyIfItMatters(t *testing.T) {
	chart := chartOf(t, withPassword+`  shelves: "{{ .Capabilities.APIVersions.Has "shop.example.com/v1/Shelf" }}"`)
	settletest.Play(t, func(r *settletest.Run) {
		start(r, controllerOf(chart))
		r.Apply(siteManifest("app", "{}"))
		r.Settle()
		for _, step := range [][2]string{{"charts/cache/crds/buckets.yaml", "1 deployed"}, {"crds/shelves.yaml", "1 superseded, 2 deployed"}} {
			crd, err := os.ReadFile("testdata/shop/" + step[0])
			expect(r, err)
			r.Apply(string(crd))
			time.Sleep(10 * time.Minute)
			r.Settle()
			expect(r, history(settletest.List[*corev1.Secret](r), "app", step[1]))
		}
	})
}
