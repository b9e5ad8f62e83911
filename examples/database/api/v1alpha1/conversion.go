package v1alpha1

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/webhook"
)

// newerFieldsAnnotation holds a newerFields as JSON. It is never stored.
const newerFieldsAnnotation = "db.example.com/v1-spec"

// newerFields are those of v1's spec that this version lacks.
//
// +kubebuilder:object:generate=false
type newerFields struct {
	FailoverAfterSeconds int32             `json:"failoverAfterSeconds,omitempty"`
	Backup               v1.BackupPolicy   `json:"backup,omitzero"`
	Restore              *v1.RestoreSource `json:"restore,omitempty"`
	Migrations           []v1.Migration    `json:"migrations,omitempty"`
}

// Conversion converts between this version and v1, and loses nothing either way.
func Conversion() webhook.Conversion[*v1.Database, *Database] {
	return webhook.Conversion[*v1.Database, *Database]{ToHub: toHub, FromHub: fromHub}
}

func toHub(from *Database, to *v1.Database) error {
	var newer newerFields
	if text, ok := from.Annotations[newerFieldsAnnotation]; ok {
		if err := json.Unmarshal([]byte(text), &newer); err != nil {
			return fmt.Errorf("the annotation %s is damaged; leave it as it was read, or use v1: %w", newerFieldsAnnotation, err)
		}
		delete(to.Annotations, newerFieldsAnnotation)
	}
	to.Spec = v1.DatabaseSpec{
		Members:              from.Spec.Replicas + 1,
		Version:              joinVersion(from.Spec.Major, from.Spec.Minor),
		Storage:              from.Spec.Storage,
		Config:               from.Spec.Config,
		FailoverAfterSeconds: newer.FailoverAfterSeconds,
		Backup:               newer.Backup,
		Restore:              newer.Restore,
		Migrations:           newer.Migrations,
	}
	to.Status = from.Status
	return nil
}

func fromHub(from *v1.Database, to *Database) error {
	delete(to.Annotations, newerFieldsAnnotation)
	text, err := json.Marshal(newerFields{from.Spec.FailoverAfterSeconds, from.Spec.Backup, from.Spec.Restore, from.Spec.Migrations})
	if err != nil {
		return err
	}
	if string(text) != "{}" {
		metav1.SetMetaDataAnnotation(&to.ObjectMeta, newerFieldsAnnotation, string(text))
	}
	to.Spec = DatabaseSpec{Replicas: from.Spec.Members - 1, Storage: from.Spec.Storage, Config: from.Spec.Config}
	to.Spec.Major, to.Spec.Minor = splitVersion(from.Spec.Version)
	to.Status = from.Status
	return nil
}

func joinVersion(major int32, minor *int32) string {
	if minor == nil {
		return fmt.Sprint(major)
	}
	return fmt.Sprintf("%d.%d", major, *minor)
}

// splitVersion leaves out what is not a number. The server also converts objects
// that it has yet to validate, and its refusal says more than one from here would.
func splitVersion(version string) (major int32, minor *int32) {
	first, second, _ := strings.Cut(version, ".")
	if n, err := strconv.ParseInt(first, 10, 32); err == nil {
		major = int32(n)
	}
	if n, err := strconv.ParseInt(second, 10, 32); err == nil {
		minor = new(int32(n))
	}
	return major, minor
}
