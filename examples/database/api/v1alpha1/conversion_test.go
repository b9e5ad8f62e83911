package v1alpha1_test

import (
	"fmt"
	"testing"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/api/v1alpha1"
	"github.com/settle-k8s/settle/settletest"
)

func TestRoundTrip(t *testing.T) {
	settletest.RoundTrip(t, v1alpha1.Conversion(), func(db *v1.Database) {
		n := len(db.Spec.Version)
		db.Spec.Version = fmt.Sprintf("%d.%d", 15+n%4, n)
	}, nil)
}
