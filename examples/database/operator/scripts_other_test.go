//go:build !linux

package operator

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
)

const needsLinux = "the scripts are written for the tools of PostgreSQL's Linux image; run this test on Linux"

func TestScripts(t *testing.T) { t.Skip(needsLinux) }

func QueryAfter(t *testing.T, _ []*batchv1.Job, _ string) string {
	t.Skip(needsLinux)
	return ""
}
