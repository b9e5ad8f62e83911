package operator

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
)

const (
	port        = 5432
	superuser   = "postgres"
	postgresUID = 999 // of the user and the group in the official image

	nameLabel      = "app.kubernetes.io/name"
	instanceLabel  = "app.kubernetes.io/instance"
	managedByLabel = "app.kubernetes.io/managed-by"
	versionLabel   = "app.kubernetes.io/version"
)

// labelsOf returns the labels of db's children and members.
func labelsOf(db *v1.Database) labels.Set {
	return labels.Set{nameLabel: "postgresql", instanceLabel: db.Name, managedByLabel: Name}
}

func memberName(db *v1.Database, ordinal int32) string { return fmt.Sprintf("%s-%d", db.Name, ordinal) }

// serviceHost resolves to the members that are ready.
func serviceHost(db *v1.Database) string { return db.Name + "." + db.Namespace + ".svc" }

func primaryHost(db *v1.Database) string {
	return memberName(db, db.Status.PrimaryMember) + "." + serviceHost(db)
}

func secret(db *v1.Database, password []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: db.Name, Labels: labelsOf(db)},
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
		ObjectMeta: metav1.ObjectMeta{Name: db.Name, Labels: labelsOf(db)},
		Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone,
			Selector:  labelsOf(db),
			Ports:     []corev1.ServicePort{{Name: "postgresql", Port: port}},
		},
	}
}

func claimSpec(size resource.Quantity) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
	}
}
