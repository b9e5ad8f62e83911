package simulator_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/sim/simulator"
)

func TestAnApplyIsReadAsYAML(t *testing.T) {
	simulate(t, simulator.Options{}, func(t *testing.T, _ *simulator.Server, client kubernetes.Interface) {
		body := `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"key":"` + "\x7f" + `"}}`
		_, err := client.CoreV1().ConfigMaps("default").Patch(t.Context(), "a", types.ApplyYAMLPatchType, []byte(body), metav1.PatchOptions{FieldManager: "test"})
		if !apierrors.IsBadRequest(err) {
			t.Errorf("a control character: %v", err)
		}
	})
}

func TestWhatEtcdCouldNotHoldIsRefused(t *testing.T) {
	simulate(t, simulator.Options{}, func(t *testing.T, _ *simulator.Server, client kubernetes.Interface) {
		large := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: "large"}, Message: strings.Repeat("x", 1700<<10)}
		if _, err := client.CoreV1().Events("default").Create(t.Context(), large, metav1.CreateOptions{}); !wire.IsTooLarge(err) {
			t.Errorf("got %v", err)
		}
	})
}
