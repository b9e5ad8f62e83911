package generate

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle-k8s/settle/internal/cli/project"
)

// OpenShift gives each namespace a range of IDs, and refuses a Pod that asks for another.
func TestTheDeploymentNamesNoUserAndHasATemporaryDirectory(t *testing.T) {
	pod := deployment(project.New(t.TempDir(), "shop", "example.com"), webhooks{}).Spec.Template.Spec
	if s := pod.SecurityContext; s.RunAsUser != nil || s.RunAsGroup != nil || s.FSGroup != nil || !*s.RunAsNonRoot {
		t.Errorf("the security context is %v", s)
	}
	if !slices.ContainsFunc(pod.Containers[0].VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == "/tmp" && !m.ReadOnly }) {
		t.Error("/tmp is not writable")
	}
}
