package check

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
)

// This file tells state that follows from a spec from state that may rightly
// depend on history. In doubt it is the latter, which no variation judges.

// derivedKinds hold no data of their own, and are no record of something that happened.
var derivedKinds = []string{
	"ConfigMap", "Pod", "Service", "ServiceAccount", "DaemonSet.apps", "Deployment.apps", "StatefulSet.apps", "CronJob.batch",
	"HorizontalPodAutoscaler.autoscaling", "Ingress.networking.k8s.io", "NetworkPolicy.networking.k8s.io", "PodDisruptionBudget.policy",
	"Role.rbac.authorization.k8s.io", "RoleBinding.rbac.authorization.k8s.io",
	"ClusterRole.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io",
}

// historyWord matches the names that people give to what is set once, or kept from the past.
var historyWord = regexp.MustCompile(`(?i:backup|snapshot|archive|histor|revision|generation|bootstrap|initial|original|previous|created|migrat|restor|retain|audit)|` +
	`(?:^|[^a-zA-Z])(?i:init|last|first|seed|rev|keep)(?:[^a-z]|$)`)

// isDerived reports whether an object is of the sort that a controller makes from a spec alone.
func isDerived(at ref, obj *unstructured.Unstructured) bool {
	policy, _, _ := unstructured.NestedString(obj.Object, "spec", "restartPolicy")
	if !slices.Contains(derivedKinds, at.GroupKind.String()) || obj.Object["immutable"] == true || policy != "" && policy != "Always" || historyWord.MatchString(at.Name) {
		return false
	}
	for key, value := range obj.GetAnnotations() {
		if strings.HasSuffix(key, "resource-policy") || strings.Contains(value, `"retain":true`) {
			return false
		}
	}
	for key, value := range obj.GetLabels() {
		if key != "controller-revision-hash" && historyWord.MatchString(key+" "+value) {
			return false
		}
	}
	return true
}

// isRecord reports whether an object may be left from something that happened only in this run.
func isRecord(f fact) bool {
	return f.kind() == "Job" || f.kind() == "ControllerRevision" || historyWord.MatchString(f.object)
}

var (
	healthField = regexp.MustCompile(`^status\.(?:conditions\[[^]]*\]\.(?:status|reason)|(?i:\w*(?:phase|state|status|message|reason|error|warning)s?(?:\[\])?))$`)
	illHealth   = regexp.MustCompile(`^status\.conditions\[(?:(?:Ready|Available|Synced)\]\.status (?:False|Unknown)|(?:Stalled|Blocked|Degraded|Failed|Error|Paused|Suspended)\]\.status True)$`)
)

// isUntroubled reports whether the controllers say in got that all is well, and just as they do in other.
// One that has declined a change, and says so, is not to be blamed for what it left as it was.
func isUntroubled(got, other snapshot) bool {
	health := func(s snapshot) (lines []string, ok bool) {
		for _, f := range s.state {
			if !f.outside && healthField.MatchString(f.path) {
				if lines = append(lines, f.place()+" "+f.value); illHealth.MatchString(f.path + " " + f.value) {
					return nil, false
				}
			}
		}
		slices.Sort(lines)
		return lines, !s.refused
	}
	ours, ok := health(got)
	theirs, alsoOK := health(other)
	return ok && alsoOK && slices.Equal(ours, theirs)
}

var keepWord = regexp.MustCompile(`(?i)retain|retention|keep|orphan|preserve|reclaim|terminationPolicy|protect|cleanup|prune|delet`)

// mayKeepChildren reports whether an object seems to have a say in what outlives it.
func mayKeepChildren(obj *unstructured.Unstructured) bool {
	text, err := json.Marshal([]any{obj.Object["spec"], obj.Object["data"], obj.GetAnnotations(), obj.GetLabels()})
	return err != nil || keepWord.Match(text)
}

var versionWord = regexp.MustCompile(`[\pL\pN]*\pN[\pL\pN]*|\*`)

// areVersions reports whether two names differ only in a number or a hash.
func areVersions(a, b string) bool {
	return versionWord.ReplaceAllString(a, "*") == versionWord.ReplaceAllString(b, "*")
}
