package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DatabaseStatus is what the operator last saw, and how far its operations have come.
type DatabaseStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	//
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Members is the number of servers that accept connections.
	//
	// +optional
	Members int32 `json:"members,omitempty"`

	// Version is what the members are told to run. It follows spec.version once
	// a backup has been taken.
	//
	// +optional
	Version string `json:"version,omitempty"`

	// Primary is the host that accepts writes, and is empty during a failover. The
	// password of its user "postgres" is in the Secret with the Database's name.
	//
	// +optional
	Primary string `json:"primary,omitempty"`

	// PrimaryMember is the ordinal of the member that was last made the primary.
	//
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4
	PrimaryMember int32 `json:"primaryMember,omitempty"`

	// Term counts the changes of primary.
	//
	// +optional
	// +kubebuilder:validation:Minimum=0
	Term int32 `json:"term,omitempty"`

	// Failover is the change of primary that is under way.
	//
	// +optional
	Failover *Failover `json:"failover,omitempty"`

	// Backups are those that this Database has taken and still keeps, oldest first.
	//
	// +optional
	// +listType=atomic
	Backups []Backup `json:"backups,omitempty"`

	// RunningBackup is the backup that is under way.
	//
	// +optional
	RunningBackup *RunningBackup `json:"runningBackup,omitempty"`

	// FailedBackup names the Job of the last backup, if that failed.
	//
	// +optional
	FailedBackup string `json:"failedBackup,omitempty"`

	// LastScheduleTime is when the schedule last started a backup.
	//
	// +optional
	LastScheduleTime *metav1.Time `json:"lastScheduleTime,omitempty"`

	// Migrations are those that are known to have been applied, in order. The
	// table database_operator.migrations has the last word.
	//
	// +optional
	// +listType=atomic
	Migrations []AppliedMigration `json:"migrations,omitempty"`

	// MigrationRun is the latest attempt to bring the database up to spec.migrations.
	//
	// +optional
	MigrationRun *MigrationRun `json:"migrationRun,omitempty"`

	// Conditions holds Ready and, unless that is true, one that says why not.
	// BackedUp says how the last backup ended.
	//
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// A Failover moves the part of primary from one member to another.
type Failover struct {
	// Step is how far it has come.
	Step FailoverStep `json:"step"`

	// From is the ordinal of the old primary.
	//
	// +optional
	From int32 `json:"from,omitempty"`

	// To is the ordinal of the new primary.
	//
	// +optional
	To int32 `json:"to,omitempty"`
}

// A FailoverStep is one step of a Failover.
//
// +kubebuilder:validation:Enum=Fencing;Promoting
type FailoverStep string

const (
	// Fencing lasts until no Pod can run as the old primary.
	Fencing FailoverStep = "Fencing"
	// Promoting lasts until the new primary is ready.
	Promoting FailoverStep = "Promoting"
)

// A Backup is a verified copy of the data.
type Backup struct {
	// Name is for spec.restore.backup.
	Name string `json:"name"`

	// Version is that of the PostgreSQL that was copied.
	Version string `json:"version"`

	// CompletionTime is when the copy was whole.
	//
	// +optional
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`
}

// A RunningBackup is a backup that has been decided on, and has not ended.
type RunningBackup struct {
	// Name is that of the backup and of its Job.
	Name string `json:"name"`

	// Replaces names the backups to delete once this one is whole.
	//
	// +optional
	// +listType=atomic
	Replaces []string `json:"replaces,omitempty"`

	// UpgradeTo is the version that waits for this backup, if any does.
	//
	// +optional
	UpgradeTo string `json:"upgradeTo,omitempty"`
}

// An AppliedMigration is a Migration that has been committed.
type AppliedMigration struct {
	// Name is the Migration's.
	Name string `json:"name"`

	// Checksum is the SHA-256 of its SQL.
	Checksum string `json:"checksum"`
}

// A MigrationRun applies those of spec.migrations that the primary lacks.
type MigrationRun struct {
	// ID stands for the list and the primary's Pod. If either changes, a new run starts.
	ID string `json:"id"`

	// Step is how far it has come.
	Step MigrationStep `json:"step"`

	// Backup names the backup that comes first, unless nothing was left to apply.
	//
	// +optional
	Backup string `json:"backup,omitempty"`
}

// A MigrationStep is one step of a MigrationRun.
//
// +kubebuilder:validation:Enum=BackingUp;Applying;Failed;Complete
type MigrationStep string

const (
	// MigrationBackingUp lasts until the run's backup is whole.
	MigrationBackingUp MigrationStep = "BackingUp"
	// MigrationApplying lasts until the run's Job ends.
	MigrationApplying MigrationStep = "Applying"
	// MigrationFailed means that the Job failed. Deleting it starts a new run.
	MigrationFailed MigrationStep = "Failed"
	// MigrationComplete means that the primary has every migration.
	MigrationComplete MigrationStep = "Complete"
)
