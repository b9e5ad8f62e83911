package simulator_test

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

// simulate runs test in a bubble, and fails it if the server met a request that it does not support.
func simulate(t *testing.T, opts simulator.Options, test func(*testing.T, *simulator.Server, kubernetes.Interface)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := start(t, opts)
		test(t, s, kubernetes.NewForConfigOrDie(s.Config()))
		if unsupported := s.Unsupported(); len(unsupported) > 0 {
			t.Errorf("unsupported requests: %q", unsupported)
		}
	})
}

func start(t testing.TB, opts simulator.Options) *simulator.Server {
	t.Helper()
	s, err := simulator.New(opts)
	check(t, err)
	t.Cleanup(s.Close)
	return s
}

func install(t testing.TB, s *simulator.Server, paths ...string) {
	t.Helper()
	objects, err := manifest.Read(paths...)
	check(t, err)
	check(t, manifest.Apply(t.Context(), s.Config(), objects))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pass lets fake time go by, and everything that is due in it finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
