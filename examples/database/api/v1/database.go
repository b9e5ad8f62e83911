package v1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Database is a PostgreSQL primary with streaming replicas.
//
// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:resource:shortName=db
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.members,statuspath=.status.members
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=.spec.version
// +kubebuilder:printcolumn:name=Desired,type=integer,JSONPath=.spec.members
// +kubebuilder:printcolumn:name=Members,type=integer,JSONPath=.status.members
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z][-a-z0-9]{0,51}$')",message="the name is also a Service's and a StatefulSet's, so it must start with a letter, have no dots, and be at most 52 characters"
type Database struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +optional
	// +kubebuilder:default={}
	Spec DatabaseSpec `json:"spec,omitzero"`

	// Without the default, kstatus would call a Database current before the operator has seen it.

	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status DatabaseStatus `json:"status,omitzero"`
}

// DatabaseSpec is what the user asks for.
type DatabaseSpec struct {
	// Members is the number of servers: one primary, and the rest replicas.
	//
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5
	Members int32 `json:"members,omitempty"`

	// Version is PostgreSQL's, as "MAJOR.MINOR". The webhook completes "MAJOR".
	// Raising the minor takes a backup, and then restarts the members one by one.
	// The major cannot change, and the minor cannot go back.
	//
	// +optional
	// +kubebuilder:default="17.6"
	// +kubebuilder:validation:Pattern=`^1[5-8]\.[1-9]?[0-9]$`
	Version string `json:"version,omitempty"`

	// Storage is the size of each member's volume. It cannot change.
	//
	// +optional
	// +kubebuilder:default="1Gi"
	// +kubebuilder:validation:XValidation:rule="quantity(string(self)).compareTo(quantity('1Gi')) >= 0",message="must be at least 1Gi"
	// +kubebuilder:validation:XValidation:rule="quantity(string(self)) == quantity(string(oldSelf))",message="cannot change; resize the PersistentVolumeClaims instead"
	Storage resource.Quantity `json:"storage,omitzero"`

	// Config names a ConfigMap of PostgreSQL settings, such as work_mem: 16MB.
	// A change to them restarts the members one by one.
	//
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Config string `json:"config,omitempty"`

	// FailoverAfterSeconds is how long the primary may be unready before a
	// replica takes its place. If unset, it is 30.
	//
	// +optional
	// +kubebuilder:validation:Minimum=1
	FailoverAfterSeconds int32 `json:"failoverAfterSeconds,omitempty"`

	// Backup says when to take backups, and how many to keep. They go in the
	// PersistentVolumeClaim NAME-backups, which outlives the Database.
	//
	// +optional
	Backup BackupPolicy `json:"backup,omitzero"`

	// Restore starts the Database from a backup. It cannot change.
	//
	// +optional
	Restore *RestoreSource `json:"restore,omitempty"`

	// Migrations change the schema. Each runs once, in this order, after a backup.
	// Add new ones at the end: one that has been applied cannot be edited, moved
	// or removed.
	//
	// +optional
	// +listType=map
	// +listMapKey=name
	Migrations []Migration `json:"migrations,omitempty"`
}

// A Migration is SQL that the superuser runs in the database "postgres".
type Migration struct {
	// Name tells it from the others.
	//
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=100
	Name string `json:"name"`

	// SQL is one or more statements. They run in one transaction, so they cannot
	// include BEGIN, COMMIT or CREATE INDEX CONCURRENTLY.
	//
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=32000
	SQL string `json:"sql"`
}

// A BackupPolicy says when to take backups, and how many to keep.
type BackupPolicy struct {
	// Schedule is in cron's format and in UTC, such as "0 3 * * *" or "@daily".
	// Without it, a backup is taken only before an upgrade or a migration.
	//
	// +optional
	// +kubebuilder:validation:MaxLength=100
	Schedule string `json:"schedule,omitempty"`

	// Keep is how many backups to keep. If unset, it is 3.
	//
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Keep int32 `json:"keep,omitempty"`
}

// A RestoreSource names a backup in the same namespace and of the same major version.
type RestoreSource struct {
	// Database is the one that took the backup. It need not exist any more.
	//
	// +kubebuilder:validation:Pattern=`^[a-z][-a-z0-9]{0,51}$`
	Database string `json:"database"`

	// Backup is a name from that Database's status.backups. If unset, it is the newest.
	//
	// +optional
	// +kubebuilder:validation:Pattern=`^[a-z][-a-z0-9]{0,62}$`
	Backup string `json:"backup,omitempty"`
}

// DatabaseList is a list of Databases.
//
// +kubebuilder:object:root=true
type DatabaseList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []Database `json:"items"`
}
