package simulator_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func encode(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

func text(obj object, path ...string) string {
	s, _, _ := unstructured.NestedString(obj, path...)
	return s
}

func items(obj object, name string) []any {
	list, _ := obj[name].([]any)
	return list
}

var (
	timestamp       = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]{8}Z`)
	uuid            = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	resourceVersion = regexp.MustCompile(`"resourceVersion":"(\d+)"`)
)

// transcript names each resourceVersion after the event that has it, and each
// UID after the event that added it. So replies must agree with events too.
func transcript(log []exchange, all, selected []object) []string {
	names := map[string]string{}
	render := func(line string) string {
		line = uuid.ReplaceAllStringFunc(line, func(uid string) string { return cmp.Or(names[uid], "unstored") })
		line = resourceVersion.ReplaceAllStringFunc(line, func(field string) string {
			return `"resourceVersion":"` + cmp.Or(names[resourceVersion.FindStringSubmatch(field)[1]], "other") + `"`
		})
		return timestamp.ReplaceAllString(line, "time")
	}

	// Whether a write changes only the times in managedFields depends on when the
	// second turns. Such a write counts as the one before it.
	type state struct{ version, timed, timeless string }
	latest, timeOnly, counts := map[string]state{}, map[string]bool{}, map[string]int{}
	for _, event := range all {
		obj, _ := event["object"].(object)
		uid, version := text(obj, "metadata", "uid"), text(obj, "metadata", "resourceVersion")
		now := state{version: version, timed: resourceVersion.ReplaceAllString(encode(obj), "")}
		now.timeless = timestamp.ReplaceAllString(resourceVersion.ReplaceAllString(encode(tidy(obj)), ""), "")
		if before := latest[uid]; event["type"] == "MODIFIED" && before.timeless == now.timeless && before.timed != now.timed {
			names[version], timeOnly[version] = names[before.version], true
		} else {
			name := text(obj, "metadata", "name")
			counts[name]++
			names[version] = fmt.Sprint(name, counts[name])
		}
		names[uid], latest[uid] = cmp.Or(names[uid], names[version]), now
	}

	var lines []string
	for _, x := range log {
		lines = append(lines, render(fmt.Sprintf("%s\n\t=> %d %q %s", x.request, x.code, x.warnings, encode(tidy(x.reply)))))
	}
	for i, events := range [][]object{all, selected} {
		for _, event := range events {
			if obj, _ := event["object"].(object); !timeOnly[text(obj, "metadata", "resourceVersion")] {
				lines = append(lines, render(fmt.Sprintf("watch %d: %s %s", i, event["type"], encode(tidy(obj)))))
			}
		}
	}
	return lines
}

// tidy drops the wording of errors and the position of lists, and orders managedFields without regard to time.
func tidy(obj object) object {
	if obj["kind"] == "Status" && obj["status"] == "Failure" {
		details, _ := obj["details"].(object)
		var causes []string
		for _, cause := range items(details, "causes") {
			causes = append(causes, text(cause.(object), "reason")+" "+text(cause.(object), "field"))
		}
		slices.Sort(causes)
		return object{"code": obj["code"], "reason": obj["reason"], "causes": slices.Compact(causes)}
	}
	metadata, _ := obj["metadata"].(object)
	if _, isList := obj["items"]; isList {
		delete(metadata, "resourceVersion")
		delete(metadata, "continue")
		for _, item := range slices.Concat(items(obj, "items"), items(obj, "later")) {
			tidy(item.(object))
		}
	}
	slices.SortFunc(items(metadata, "managedFields"), func(a, b any) int {
		return cmp.Compare(timestamp.ReplaceAllString(encode(a), ""), timestamp.ReplaceAllString(encode(b), ""))
	})
	return obj
}
