package operator

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/api/v1alpha1"
	"github.com/settle-k8s/settle/webhook"
)

// +kubebuilder:webhook:path=/mutate-db-example-com-v1-database,mutating=true,name=default.databases.db.example.com,groups=db.example.com,resources=databases,versions=v1,verbs=create;update,failurePolicy=fail,sideEffects=None,admissionReviewVersions=v1
// +kubebuilder:webhook:path=/validate-db-example-com-v1-database,mutating=false,name=validate.databases.db.example.com,groups=db.example.com,resources=databases,versions=v1,verbs=create;update,failurePolicy=fail,sideEffects=None,admissionReviewVersions=v1
// +settle:conversion:crd=databases.db.example.com

// admission does what the schema cannot. The server converts a Database of any version to v1 for it.
func admission() webhook.Admission[*v1.Database] {
	return webhook.Admission[*v1.Database]{Default: completeVersion, Validate: validate, ValidateUpdate: validateUpdate}
}

// completeVersion gives a bare major the minor that runs, so that applying the same
// manifest again changes nothing. A new Database gets the newest one that is known.
func completeVersion(_ context.Context, _ *webhook.Request, db *v1.Database) error {
	known := map[string]string{"15": "15.14", "16": "16.10", "17": "17.6", "18": "18.0"}
	if strings.HasPrefix(db.Status.Version, db.Spec.Version+".") {
		db.Spec.Version = db.Status.Version
	}
	db.Spec.Version = cmp.Or(known[db.Spec.Version], db.Spec.Version)
	return nil
}

func validate(_ context.Context, _ *webhook.Request, db *v1.Database) error {
	var errs field.ErrorList
	spec, backup := field.NewPath("spec"), db.Spec.Backup
	if backup.Schedule != "" {
		if _, err := parseSchedule(backup.Schedule); err != nil {
			errs = append(errs, field.Invalid(spec.Child("backup", "schedule"), backup.Schedule, err.Error()))
		}
	}

	// In v1alpha1 these come in an annotation, which no schema checks.
	if db.Spec.FailoverAfterSeconds < 0 {
		errs = append(errs, field.Invalid(spec.Child("failoverAfterSeconds"), db.Spec.FailoverAfterSeconds, "must be at least 1"))
	}
	if backup.Keep < 0 || backup.Keep > 100 {
		errs = append(errs, field.Invalid(spec.Child("backup", "keep"), backup.Keep, validation.InclusiveRangeError(1, 100)))
	}
	if source := db.Spec.Restore; source != nil && len(validation.IsDNS1035Label(source.Database)) > 0 {
		errs = append(errs, field.Invalid(spec.Child("restore", "database"), source.Database, "must be the name of a Database"))
	}
	errs = append(errs, validateMigrations(spec.Child("migrations"), db.Spec.Migrations)...)

	// If that annotation were too large, every list of Databases in v1alpha1 would fail.
	old := &v1alpha1.Database{ObjectMeta: *db.ObjectMeta.DeepCopy()}
	if err := v1alpha1.Conversion().FromHub(db, old); err != nil {
		return err
	}
	if apivalidation.ValidateAnnotationsSize(old.Annotations) != nil {
		errs = append(errs, field.Forbidden(spec.Child("migrations"), "together with the annotations, they must fit in 256 KiB; shorten them, or load data in another way"))
	}
	return errs.ToAggregate()
}

func validateMigrations(path *field.Path, migrations []v1.Migration) (errs field.ErrorList) {
	isArgument := func(text string, limit int) bool {
		return text != "" && utf8.RuneCountInString(text) <= limit && !strings.Contains(text, "\x00")
	}
	names := sets.New[string]()
	for i, m := range migrations {
		if !isArgument(m.Name, 100) || !isArgument(m.SQL, 32000) {
			errs = append(errs, field.Invalid(path.Index(i), field.OmitValueType{}, "needs a name of up to 100 characters and sql of up to 32,000, without NUL"))
		}
		if names.Has(m.Name) {
			errs = append(errs, field.Duplicate(path.Index(i).Child("name"), m.Name))
		}
		names.Insert(m.Name)
	}
	return errs
}

func validateUpdate(_ context.Context, req *webhook.Request, before, after *v1.Database) error {
	var errs field.ErrorList
	spec := field.NewPath("spec")
	if after.Spec.Version != before.Spec.Version {
		// An upgrade can be called off for as long as it waits for its backup.
		if err := checkUpgrade(cmp.Or(before.Status.Version, before.Spec.Version), after.Spec.Version); err != nil {
			errs = append(errs, field.Invalid(spec.Child("version"), after.Spec.Version, err.Error()))
		}
	}
	if !equality.Semantic.DeepEqual(after.Spec.Restore, before.Spec.Restore) {
		errs = append(errs, field.Forbidden(spec.Child("restore"), "cannot change; restore into a new Database"))
	}
	if !slices.Equal(after.Spec.Migrations, before.Spec.Migrations) {
		if err := checkHistory(before.Status.Migrations, after.Spec.Migrations); err != nil {
			errs = append(errs, field.Forbidden(spec.Child("migrations"), err.Error()))
		}
	}
	for ordinal := after.Spec.Members; ordinal < before.Spec.Members; ordinal++ {
		req.Warn("scaling down deletes the volume %s", dataClaim(after, ordinal))
	}
	return errs.ToAggregate()
}
