package operator

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

const (
	port        = 5432
	superuser   = "postgres"
	postgresUID = 999 // of the user and the group in the official image
)

//go:embed member.sh
var memberScript string

func labels(db *v1.Database) map[string]string {
	return map[string]string{
		"app.kubernetes.io/name":       "postgresql",
		"app.kubernetes.io/instance":   db.Name,
		"app.kubernetes.io/managed-by": Name,
	}
}

// primary returns the host name of member 0.
func primary(db *v1.Database) string {
	return fmt.Sprintf("%s-0.%s.%s.svc", db.Name, db.Name, db.Namespace)
}

func secret(db *v1.Database, password []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: db.Name, Labels: labels(db)},
		Type:       corev1.SecretTypeBasicAuth,
		Immutable:  new(true),
		Data: map[string][]byte{
			corev1.BasicAuthUsernameKey: []byte(superuser),
			corev1.BasicAuthPasswordKey: password,
		},
	}
}

// service is headless, so that each member has a host name.
func service(db *v1.Database) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: db.Name, Labels: labels(db)},
		Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone,
			Selector:  labels(db),
			Ports:     []corev1.ServicePort{{Name: "postgresql", Port: port}},
		},
	}
}

func statefulSet(db *v1.Database, credentials *corev1.Secret, settings map[string]string) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: db.Name, Labels: labels(db)},
		Spec: appsv1.StatefulSetSpec{
			Replicas:    new(db.Spec.Members),
			ServiceName: db.Name,
			Selector:    &metav1.LabelSelector{MatchLabels: labels(db)},
			// In order, a member that a bad setting broke would hold up its own repair.
			PodManagementPolicy: appsv1.ParallelPodManagement,
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{
					Labels: labels(db),
					// A new Secret holds a new password, which members take up as they restart.
					Annotations: map[string]string{"db.example.com/secret-uid": string(credentials.UID)},
				},
				Spec: corev1.PodSpec{
					AutomountServiceAccountToken: new(false),
					SecurityContext: &corev1.PodSecurityContext{
						RunAsNonRoot:   new(true),
						RunAsUser:      new(int64(postgresUID)),
						RunAsGroup:     new(int64(postgresUID)),
						FSGroup:        new(int64(postgresUID)),
						SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
					},
					Containers: []corev1.Container{container(db, credentials, settings)},
					Volumes:    []corev1.Volume{{Name: "socket", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
				},
			},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
				ObjectMeta: metav1.ObjectMeta{Name: "data"},
				Spec: corev1.PersistentVolumeClaimSpec{
					AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
					Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: db.Spec.Storage}},
				},
			}},
			// A removed replica's copy only goes stale. The rest outlive the Database.
			PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
				WhenScaled:  appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
				WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
			},
		},
	}
}

func container(db *v1.Database, credentials *corev1.Secret, settings map[string]string) corev1.Container {
	var args []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		// The kubelet would expand a $(NAME).
		args = append(args, "-c", name+"="+strings.ReplaceAll(settings[name], "$", "$$"))
	}
	return corev1.Container{
		Name:    "postgres",
		Image:   fmt.Sprintf("postgres:%d", db.Spec.Version),
		Command: []string{"sh", "-c", memberScript, "member.sh"},
		Args:    args,
		Env: []corev1.EnvVar{
			{Name: "MEMBER", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{
				FieldPath: "metadata.labels['" + appsv1.PodIndexLabel + "']",
			}}},
			{Name: "PRIMARY", Value: "host=" + primary(db)},
			{Name: "PGDATA", Value: "/data/postgresql"},
			{Name: "PGUSER", Value: superuser},
			{Name: "PGPASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: credentials.Name},
				Key:                  corev1.BasicAuthPasswordKey,
			}}},
		},
		Ports: []corev1.ContainerPort{{Name: "postgresql", ContainerPort: port}},
		// There is no liveness probe, since it would cut a long recovery short.
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:   corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"pg_isready", "--quiet"}}},
			TimeoutSeconds: 5,
		},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("100m"),
			corev1.ResourceMemory: resource.MustParse("256Mi"),
		}},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		VolumeMounts: []corev1.VolumeMount{
			{Name: "data", MountPath: "/data"},
			{Name: "socket", MountPath: "/var/run/postgresql"},
		},
	}
}
