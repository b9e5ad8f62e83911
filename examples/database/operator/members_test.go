package operator

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/test/harness"
)

// Any change to the template, even to a comment in member.sh, restarts every member of every Database.
func TestPodTemplateIsTheReleasedOne(t *testing.T) {
	db := &v1.Database{Status: v1.DatabaseStatus{Version: "17.6"}}
	db.Namespace, db.Name, db.Spec.Migrations = "default", "db", []v1.Migration{{Name: "a", SQL: ";"}}
	template, err := json.Marshal(statefulSet(db, &corev1.Secret{}, map[string]string{"work_mem": "16MB"}).Spec.Template)
	harness.Must(t, err)
	harness.Must(t, harness.Equal("its checksum", checksum(string(template)), "8116838d199c4807b9944fa2b4c35d4b2d248d92a2d83ee67c5f4c411ec112d4"))
}
