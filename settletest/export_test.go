package settletest

import (
	"testing"
	"time"

	"github.com/settle-k8s/settle/internal/sim/check"
)

// TryCheck is Check, except that it returns what would fail the test.
func TryCheck(t *testing.T, scenario func(*Run), opts ...Option) (check.Report, error) {
	return play(t, check.Check, scenario, opts)
}

// TryPlay is Play, except that it returns what would fail the test.
func TryPlay(t *testing.T, scenario func(*Run), opts ...Option) (check.Report, error) {
	return play(t, check.Play, scenario, opts)
}

// Stall says after how much real time without progress a run is given up.
func Stall(d time.Duration) Option {
	return option(func(o *check.Options) error {
		o.Stall = d
		return nil
	})
}
