package operator

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

// primaryMemberVar tells a member whether it is the primary. It cannot change while its Pod lives.
const primaryMemberVar = "PRIMARY_MEMBER"

//go:embed member.sh
var memberScript string

// statefulSet runs the version, the primary and the term that db's status names.
func statefulSet(db *v1.Database, credentials *corev1.Secret, settings map[string]string) *appsv1.StatefulSet {
	socket := corev1.Volume{Name: "socket", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: db.Name, Labels: labelsOf(db), Annotations: origin(db)},
		Spec: appsv1.StatefulSetSpec{
			Replicas:    new(replicas(db)),
			ServiceName: db.Name,
			Selector:    &metav1.LabelSelector{MatchLabels: labelsOf(db)},
			// In order, a member that a bad setting broke would hold up its own repair.
			PodManagementPolicy: appsv1.ParallelPodManagement,
			UpdateStrategy:      updateStrategy(db),
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{
					Labels: labels.Merge(labelsOf(db), labels.Set{versionLabel: db.Status.Version}),
					// A new Secret holds a new password, which members take up as they restart.
					Annotations: map[string]string{"db.example.com/secret-uid": string(credentials.UID)},
				},
				Spec: podSpec(memberContainer(db, settings), socket),
			},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
				ObjectMeta: metav1.ObjectMeta{Name: dataVolume},
				Spec:       claimSpec(db.Spec.Storage),
			}},
			// A removed replica's copy only goes stale. The rest outlive the Database.
			PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
				WhenScaled:  appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
				WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
			},
		},
	}
}

// replicas keeps a primary that is being scaled away until another has taken over.
// No webhook can refuse such a change, since the scale subresource bypasses it.
func replicas(db *v1.Database) int32 {
	last := db.Status.PrimaryMember
	if f := db.Status.Failover; f != nil {
		last = max(f.From, f.To)
	}
	return max(db.Spec.Members, last+1)
}

// updateStrategy leaves restarts to the operator during a failover.
func updateStrategy(db *v1.Database) appsv1.StatefulSetUpdateStrategy {
	if db.Status.Failover != nil {
		return appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	}
	return appsv1.StatefulSetUpdateStrategy{
		Type: appsv1.RollingUpdateStatefulSetStrategyType,
		// Without a partition, a deleted Pod may come back from an earlier template, and so as a primary.
		RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(0))},
	}
}

func memberContainer(db *v1.Database, settings map[string]string) corev1.Container {
	var args []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		args = append(args, "-c", name+"="+settings[name])
	}
	primary := fmt.Sprint(db.Status.PrimaryMember)
	if f := db.Status.Failover; f != nil && f.Step == v1.Fencing {
		primary = "none"
	}

	c := scriptContainer(db.Status.Version, "member.sh", memberScript, args...)
	c.Env = append([]corev1.EnvVar{
		{Name: "MEMBER", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{
			FieldPath: "metadata.labels['" + appsv1.PodIndexLabel + "']",
		}}},
		{Name: primaryMemberVar, Value: primary},
		{Name: "PRIMARY_TERM", Value: fmt.Sprint(db.Status.Term)},
		{Name: "ANY_MEMBER", Value: "host=" + serviceHost(db)},
		{Name: "PGDATA", Value: dataDir},
	}, primaryEnv(db)...)
	c.Ports = []corev1.ContainerPort{{Name: "postgresql", ContainerPort: port}}
	// There is no liveness probe, since it would cut a long recovery short.
	c.ReadinessProbe = &corev1.Probe{
		ProbeHandler:   corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"pg_isready", "--quiet"}}},
		TimeoutSeconds: 5,
	}
	c.VolumeMounts = []corev1.VolumeMount{
		{Name: dataVolume, MountPath: dataMount},
		{Name: "socket", MountPath: "/var/run/postgresql"},
	}
	return c
}

// observed reports whether sts's controller has taken up its latest spec.
func observed(sts *appsv1.StatefulSet) bool { return sts.Status.ObservedGeneration == sts.Generation }
