package simulator_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

// TestDifferentialWorkloads makes random changes to workloads. After each, upstream's
// controllers must come to the state in which the stand-ins came to rest.
func TestDifferentialWorkloads(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	cluster, err := devcluster.Start(t.Context(), devcluster.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, cluster.Stop()) })
	skipUnlessImitated(t, cluster.Config())
	for seed := *firstSeed; seed < *firstSeed+max(1, *seedCount/7); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			compareWorkloads(t, cluster.Config(), seed)
		})
	}
}

func compareWorkloads(t *testing.T, cfg *rest.Config, seed uint64) {
	s, d, ns := start(t, simulator.Options{}), dice{rand.New(rand.NewPCG(seed, 3))}, fmt.Sprint("workloads-", seed)
	real, twin := newPlayer(t, cfg, d, ns), newPlayer(t, s.Config(), d, ns)
	for _, p := range []*player{real, twin} {
		p.create("/api/v1/namespaces", object{"metadata": object{"name": ns}})
	}
	for range 6 {
		for _, obj := range d.workloads() {
			deletes := d.oneIn(6)
			t.Log(deletes, encode(obj))
			for _, p := range []*player{real, twin} {
				p.plural = strings.ToLower(text(obj, "kind")) + "s"
				path := p.path(text(obj, "apiVersion"), text(obj, "metadata", "name"))
				if deletes {
					p.send(http.MethodDelete, path, nil, "", object{"propagationPolicy": "Background"})
				} else if x := p.send(http.MethodPatch, path, url.Values{"fieldManager": {"ann"}}, string(types.ApplyYAMLPatchType), obj); x.code >= http.StatusBadRequest {
					t.Fatal(x.reply)
				}
			}
		}
		eventually(t, func() string {
			if s.Busy() {
				return "the stand-ins are still busy"
			}
			if got, want := twin.describeWorkloads(), real.describeWorkloads(); got != want {
				return fmt.Sprintf("the real server has\n%s\nand the simulator\n%s", want, got)
			}
			return ""
		})
	}
}

func (d dice) workloads() []object {
	of := func(apiVersion, kind, name string, spec object) object {
		return object{"apiVersion": apiVersion, "kind": kind, "metadata": object{"name": name}, "spec": spec}
	}
	replicated := func(app string, spec object) object {
		container := object{"name": "main", "image": pick(d, "app:1", "app:2", "app:3"), "ports": []object{{"name": "web", "containerPort": 8080}}}
		spec["replicas"], spec["selector"] = d.IntN(4), object{"matchLabels": object{"app": app}}
		spec["template"] = object{"metadata": object{"labels": object{"app": app}}, "spec": object{"containers": []object{container}}}
		return spec
	}
	return []object{
		of("apps/v1", "Deployment", "web", replicated("web", object{
			"revisionHistoryLimit": 1,
			"strategy":             object{"rollingUpdate": pick(d, object{"maxSurge": 0, "maxUnavailable": 2}, object{"maxSurge": "50%", "maxUnavailable": 0})},
		})),
		of("apps/v1", "Deployment", "single", replicated("single", object{"strategy": object{"type": "Recreate"}})),
		of("apps/v1", "StatefulSet", "db", replicated("db", object{
			"serviceName":                          "db",
			"persistentVolumeClaimRetentionPolicy": object{"whenScaled": pick(d, "Retain", "Delete"), "whenDeleted": pick(d, "Retain", "Delete")},
			"volumeClaimTemplates": []object{{"metadata": object{"name": "data"}, "spec": object{
				"accessModes": []string{"ReadWriteOnce"}, "resources": object{"requests": object{"storage": "1Gi"}},
			}}},
		})),
		of("v1", "Service", "web", object{"selector": object{"app": pick(d, "web", "single")}, "ports": []object{{"port": 80, "targetPort": pick[any](d, "web", 81)}}}),
		of("v1", "Service", "db", object{"clusterIP": "None", "selector": object{"app": "db"}, "ports": []object{{"name": "sql", "port": 5432}}}),
		of("batch/v1", "Job", "once", object{
			"ttlSecondsAfterFinished": pick(d, 0, 3600),
			"template":                object{"spec": object{"restartPolicy": "Never", "containers": []object{{"name": "main", "image": "app:1"}}}},
		}),
	}
}

var generatedSuffix = regexp.MustCompile(`-[bcdfghjklmnpqrstvwxz2456789]{5,10}\b`)

// describeWorkloads has a line for each object, without what two clusters may differ in.
func (p *player) describeWorkloads() string {
	var lines []string
	each := func(apiVersion, plural string, describe func(obj, spec, status object) []any) {
		p.plural = plural
		for _, item := range items(p.send(http.MethodGet, p.path(apiVersion), url.Values{"labelSelector": {"!job-name"}}, "", nil).reply, "items") {
			obj := item.(object)
			metadata := field(obj, "metadata")
			line := fmt.Sprint(plural, " ", metadata["name"], " ", slices.Sorted(maps.Keys(field(metadata, "labels"))), metadata["deletionTimestamp"] != nil)
			for _, ref := range items(metadata, "ownerReferences") {
				line += fmt.Sprint(" of ", ref.(object)["kind"], " ", ref.(object)["name"])
			}
			lines = append(lines, generatedSuffix.ReplaceAllString(line+" "+encode(describe(obj, field(obj, "spec"), field(obj, "status"))), "-*"))
		}
	}
	image := func(spec object) any { return items(spec, "containers")[0].(object)["image"] }
	counts := func(obj, spec, status object) []any {
		return []any{
			image(field(field(spec, "template"), "spec")), field(field(obj, "metadata"), "annotations")["deployment.kubernetes.io/revision"],
			status["observedGeneration"] == field(obj, "metadata")["generation"], status["currentRevision"] == status["updateRevision"],
			spec["replicas"], status["replicas"], status["updatedReplicas"], status["readyReplicas"], status["availableReplicas"],
		}
	}
	for _, plural := range []string{"deployments", "replicasets", "statefulsets"} {
		each("apps/v1", plural, counts)
	}
	each("v1", "pods", func(_, spec, status object) []any { return []any{image(spec), spec["hostname"], status["phase"]} })
	each("v1", "persistentvolumeclaims", func(_, _, status object) []any { return []any{status["phase"], status["capacity"]} })
	each("discovery.k8s.io/v1", "endpointslices", func(obj, _, _ object) []any {
		var endpoints []string
		for _, item := range items(obj, "endpoints") {
			e := item.(object)
			endpoints = append(endpoints, fmt.Sprint(text(e, "targetRef", "name"), e["hostname"], e["conditions"], len(items(e, "addresses"))))
		}
		return []any{obj["ports"], slices.Sorted(slices.Values(endpoints))}
	})
	p.plural = "jobs"
	job := p.send(http.MethodGet, p.path("batch/v1", "once"), nil, "", nil)
	slices.Sort(lines)
	return fmt.Sprintln(strings.Join(lines, "\n"), "\njob", job.code, field(job.reply, "status")["completionTime"] != nil)
}
