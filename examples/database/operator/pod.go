package operator

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

const (
	containerName = "postgres"

	dataVolume = "data"
	dataMount  = "/data"
	dataDir    = dataMount + "/postgresql"
)

// podSpec returns a Pod that meets the restricted Pod security standard.
func podSpec(container corev1.Container, volumes ...corev1.Volume) corev1.PodSpec {
	return corev1.PodSpec{
		AutomountServiceAccountToken: new(false),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			RunAsUser:      new(int64(postgresUID)),
			RunAsGroup:     new(int64(postgresUID)),
			FSGroup:        new(int64(postgresUID)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{container},
		Volumes:    volumes,
	}
}

// scriptContainer runs a shell script, which is called name in its errors, in PostgreSQL's image.
func scriptContainer(version, name, script string, args ...string) corev1.Container {
	container := corev1.Container{
		Name:    containerName,
		Image:   "postgres:" + version,
		Command: []string{"sh", "-c", script, name},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("100m"),
			corev1.ResourceMemory: resource.MustParse("256Mi"),
		}},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	for _, arg := range args {
		container.Args = append(container.Args, literal(arg))
	}
	return container
}

// literal keeps the kubelet from expanding a $(NAME) in an argument or a variable.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// primaryEnv is what a script needs to connect to the primary.
func primaryEnv(db *v1.Database) []corev1.EnvVar {
	return []corev1.EnvVar{
		{Name: "PRIMARY", Value: "host=" + primaryHost(db)},
		{Name: "PGUSER", Value: superuser},
		{Name: "PGPASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: db.Name},
			Key:                  corev1.BasicAuthPasswordKey,
		}}},
	}
}

// envOf returns a variable of pod's script.
func envOf(pod *corev1.Pod, name string) string {
	for _, container := range pod.Spec.Containers {
		i := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name })
		if container.Name == containerName && i >= 0 {
			return container.Env[i].Value
		}
	}
	return ""
}
