package nodes

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
)

const (
	nodeAddress  = "127.0.0.1"
	startTimeout = 2 * time.Minute
)

// register creates the nodes and the StorageClass. Those that exist keep what users did to them.
func register(ctx context.Context, cfg *rest.Config, c *settle.Client) error {
	server, err := discovery.NewDiscoveryClientForConfig(cfg)
	if err != nil {
		return err
	}
	version, err := server.ServerVersion()
	if err != nil {
		return fmt.Errorf("asking for the server's version: %w", err)
	}
	objects := []settle.Object{storageClass()}
	for i := range Count {
		objects = append(objects, newNode(fmt.Sprintf("node-%d", i+1), version.GitVersion))
	}
	for _, obj := range objects {
		if err := c.Create(ctx, obj); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("registering %s: %w", obj.GetName(), err)
		}
	}
	return nil
}

func newNode(name, version string) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			SimulatedLabel:         "true",
			corev1.LabelHostname:   name,
			corev1.LabelOSStable:   string(corev1.Linux),
			corev1.LabelArchStable: runtime.GOARCH,
		}},
		Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{
			KubeletVersion:  version,
			OperatingSystem: string(corev1.Linux),
			Architecture:    runtime.GOARCH,
			OSImage:         "Simulated",
		}},
	}
	reportHealthy(node)
	return node
}

func defaultCapacity() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("256"),
		corev1.ResourceMemory:           resource.MustParse("1Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("10Ti"),
		corev1.ResourcePods:             resource.MustParse("1000"),
	}
}

// awaitNodes waits until each running node is Ready, and the node controller has lifted its taints.
func awaitNodes(ctx context.Context, c *settle.Client) error {
	return wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		nodes, err := settle.List[*corev1.Node](ctx, c)
		return !slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
			return hasKubelet(node) && (readiness(node) != corev1.ConditionTrue || slices.ContainsFunc(node.Spec.Taints, isHealthTaint))
		}), err
	})
}
