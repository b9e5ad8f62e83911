package simulator_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/dev/controlplane"
	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

var (
	firstSeed = flag.Uint64("differential.first", 1, "the first seed of the differential test")
	seedCount = flag.Uint64("differential.seeds", 14, "how many seeds the differential test runs")
)

const testCRDs = "testdata/crds.yaml"

// bystanders would write to the objects under test, at moments that the two servers need not share.
func bystanders() []string {
	return []string{
		"daemonset-controller", "cronjob-controller", "deployment-controller", "replicaset-controller", "statefulset-controller",
		"job-controller", "ttl-after-finished-controller", "pod-garbage-collector-controller", "root-ca-certificate-publisher-controller",
		"persistentvolume-binder-controller", "persistentvolumeclaim-protection-controller", "serviceaccount-controller",
	}
}

func startReal(t *testing.T) *rest.Config {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	crds, err := manifest.Read(testCRDs)
	check(t, err)
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{
		WithoutControllers: bystanders(),
		BeforeControllers:  func(ctx context.Context, cfg *rest.Config) error { return manifest.Apply(ctx, cfg, crds) },
	})
	check(t, err)
	t.Cleanup(func() { check(t, cluster.Stop()) })
	return cluster.Config()
}

func startTwin(t *testing.T) *simulator.Server {
	s := start(t, simulator.Options{WithoutControllers: append(bystanders(), "kubelet")})
	install(t, s, testCRDs)
	return s
}

func TestDifferential(t *testing.T) {
	real := startReal(t)
	skipUnlessImitated(t, real)
	t.Run("discovery", func(t *testing.T) { compareDiscovery(t, real, startTwin(t).Config()) })

	for seed := *firstSeed; seed < *firstSeed+max(1, *seedCount/5); seed++ {
		t.Run(fmt.Sprint("rights/", seed), func(t *testing.T) { compareRights(t, real, seed) })
	}

	for seed := *firstSeed; seed < *firstSeed+max(1, *seedCount/7); seed++ {
		for _, s := range workloadSubjects() {
			t.Run(fmt.Sprint("specs/", s.kind, "/", seed), func(t *testing.T) { compareSpecs(t, real, s, seed) })
		}
	}

	t.Run("webhooks", func(t *testing.T) { compareWebhooks(t, real) })

	recorded := map[uint64][]string{}
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("requests/", seed), func(t *testing.T) {
			recorded[seed] = play(t, real, seed)
			if difference := firstDifference(recorded[seed], play(t, startTwin(t).Config(), seed)); difference != "" {
				t.Errorf("%s\nreplay with -differential.first=%d -differential.seeds=1", difference, seed)
			}
		})
	}

	// The comparison must notice a server that gets one thing wrong.
	for name, spoil := range map[string]func(*http.Request){
		"dry run":         withoutParameter("dryRun"),
		"force":           withoutParameter("force"),
		"field selectors": withoutParameter("fieldSelector"),
		"delete options": func(req *http.Request) {
			if req.Method == http.MethodDelete {
				req.Body = http.NoBody
			}
		},
		"selectors of watches": func(req *http.Request) {
			if req.URL.Query().Has("watch") {
				withoutParameter("labelSelector")(req)
			}
		},
	} {
		t.Run("notices ignored "+name, func(t *testing.T) {
			if len(recorded) < 10 {
				t.Skip("needs ten seeds")
			}
			for seed := *firstSeed; recorded[seed] != nil; seed++ {
				cfg := startTwin(t).Config()
				cfg.Transport = spoiled{cfg.Transport, spoil}
				if firstDifference(recorded[seed], play(t, cfg, seed)) != "" {
					return
				}
			}
			t.Error("no seed told it from the real server")
		})
	}

	for seed := *firstSeed; seed < *firstSeed+max(1, *seedCount/5); seed++ {
		t.Run(fmt.Sprint("collection/", seed), func(t *testing.T) { compareCollection(t, real, seed) })
	}
}

func skipUnlessImitated(t *testing.T, real *rest.Config) {
	if want, got := minorVersion(t, startTwin(t).Config()), minorVersion(t, real); got != want {
		t.Skipf("the simulator imitates Kubernetes 1.%s, and the real server is 1.%s", want, got)
	}
}

func minorVersion(t *testing.T, cfg *rest.Config) string {
	release, err := discovery.NewDiscoveryClientForConfigOrDie(cfg).ServerVersion()
	check(t, err)
	return release.Minor
}

type spoiled struct {
	next  http.RoundTripper
	spoil func(*http.Request)
}

func (s spoiled) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	s.spoil(req)
	return s.next.RoundTrip(req)
}

func withoutParameter(name string) func(*http.Request) {
	return func(req *http.Request) {
		query := req.URL.Query()
		query.Del(name)
		req.URL.RawQuery = query.Encode()
	}
}

func firstDifference(real, simulated []string) string {
	real, simulated = append(slices.Clone(real), "the end"), append(slices.Clone(simulated), "the end")
	for i := range min(len(real), len(simulated)) {
		if real[i] != simulated[i] {
			return fmt.Sprintf("after\n%s\nreal:      %s\nsimulated: %s", strings.Join(real[max(0, i-3):i], "\n"), real[i], simulated[i])
		}
	}
	return ""
}

func compareDiscovery(t *testing.T, real, simulated *rest.Config) {
	describe := func(cfg *rest.Config) map[string]string {
		client := discovery.NewDiscoveryClientForConfigOrDie(cfg)
		client.UseLegacyDiscovery = true
		_, lists, err := client.ServerGroupsAndResources()
		check(t, err)
		described := map[string]string{}
		for _, list := range lists {
			for _, r := range list.APIResources {
				r.Verbs, r.Categories, r.StorageVersionHash = metav1.Verbs(slices.Sorted(slices.Values(r.Verbs))), nil, ""
				described[list.GroupVersion+"/"+r.Name] = r.String()
			}
		}
		return described
	}
	want, got := describe(real), describe(simulated)
	for name := range got {
		if got[name] != want[name] {
			t.Errorf("%s:\nreal:      %s\nsimulated: %s", name, want[name], got[name])
		}
		if want[name+"/status"] != "" && got[name+"/status"] == "" {
			t.Errorf("%s lacks its status subresource", name)
		}
	}
}
