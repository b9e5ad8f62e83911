package kubebuilder

import (
	"crypto/rand"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

// CreateOrUpdate writes whenever a mutation changes the live object. So wherever these functions
// assign a whole struct, they spell out the server's defaults too.

const (
	port        = 5432
	superuser   = "postgres"
	postgresUID = 999
)

//go:embed member.sh
var memberScript string

func withLabels(others map[string]string, db *v1.Database) map[string]string {
	return labels.Merge(others, labels.Set{
		"app.kubernetes.io/name":       "postgresql",
		"app.kubernetes.io/instance":   db.Name,
		"app.kubernetes.io/managed-by": name,
	})
}

func serviceHost(db *v1.Database) string { return db.Name + "." + db.Namespace + ".svc" }

func primary(db *v1.Database) string {
	return fmt.Sprintf("%s-%d.%s", db.Name, db.Status.PrimaryMember, serviceHost(db))
}

func mutateSecret(secret *corev1.Secret) {
	if !secret.CreationTimestamp.IsZero() {
		return
	}
	secret.Type, secret.Immutable = corev1.SecretTypeBasicAuth, new(true)
	secret.Data = map[string][]byte{
		corev1.BasicAuthUsernameKey: []byte(superuser),
		corev1.BasicAuthPasswordKey: []byte(rand.Text()),
	}
}

func mutateService(service *corev1.Service, db *v1.Database) {
	service.Spec.ClusterIP = corev1.ClusterIPNone
	service.Spec.Selector = withLabels(nil, db)
	service.Spec.Ports = []corev1.ServicePort{{Name: "postgresql", Protocol: corev1.ProtocolTCP, Port: port, TargetPort: intstr.FromInt32(port)}}
}

func mutateStatefulSet(sts *appsv1.StatefulSet, db *v1.Database, secret *corev1.Secret, settings map[string]string) {
	spec := &sts.Spec
	if sts.CreationTimestamp.IsZero() { // these cannot change
		spec.ServiceName = db.Name
		spec.Selector = &metav1.LabelSelector{MatchLabels: withLabels(nil, db)}
		spec.PodManagementPolicy = appsv1.ParallelPodManagement
		spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{
			ObjectMeta: metav1.ObjectMeta{Name: "data"},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: db.Spec.Storage}},
			},
		}}
	}
	spec.Replicas = new(max(db.Spec.Members, db.Status.PrimaryMember+1))
	spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
		WhenScaled:  appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
		WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
	}
	spec.Template.Labels = withLabels(spec.Template.Labels, db)
	spec.Template.Labels["app.kubernetes.io/version"] = db.Status.Version
	metav1.SetMetaDataAnnotation(&spec.Template.ObjectMeta, "db.example.com/secret-uid", string(secret.UID))

	pod := &spec.Template.Spec
	pod.AutomountServiceAccountToken = new(false)
	pod.SecurityContext = &corev1.PodSecurityContext{
		RunAsNonRoot:   new(true),
		RunAsUser:      new(int64(postgresUID)),
		RunAsGroup:     new(int64(postgresUID)),
		FSGroup:        new(int64(postgresUID)),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	pod.Containers = []corev1.Container{container(db, secret, settings)}
	pod.Volumes = []corev1.Volume{{Name: "socket", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
}

func container(db *v1.Database, secret *corev1.Secret, settings map[string]string) corev1.Container {
	var args []string
	for _, setting := range slices.Sorted(maps.Keys(settings)) {
		// The kubelet would expand a $(NAME).
		args = append(args, "-c", setting+"="+strings.ReplaceAll(settings[setting], "$", "$$"))
	}
	return corev1.Container{
		Name:            "postgres",
		Image:           "postgres:" + db.Status.Version,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Command:         []string{"sh", "-c", memberScript, "member.sh"},
		Args:            args,
		Env: []corev1.EnvVar{
			{Name: "MEMBER", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{
				APIVersion: "v1", FieldPath: "metadata.labels['" + appsv1.PodIndexLabel + "']",
			}}},
			{Name: "PRIMARY_MEMBER", Value: fmt.Sprint(db.Status.PrimaryMember)},
			{Name: "PRIMARY_TERM", Value: fmt.Sprint(db.Status.Term)},
			{Name: "ANY_MEMBER", Value: "host=" + serviceHost(db)},
			{Name: "PGDATA", Value: "/data/postgresql"},
			{Name: "PRIMARY", Value: "host=" + primary(db)},
			{Name: "PGUSER", Value: superuser},
			{Name: "PGPASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: secret.Name},
				Key:                  corev1.BasicAuthPasswordKey,
			}}},
		},
		Ports: []corev1.ContainerPort{{Name: "postgresql", Protocol: corev1.ProtocolTCP, ContainerPort: port}},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:   corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"pg_isready", "--quiet"}}},
			TimeoutSeconds: 5, PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 3,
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
		TerminationMessagePath:   corev1.TerminationMessagePathDefault,
		TerminationMessagePolicy: corev1.TerminationMessageReadFile,
	}
}
