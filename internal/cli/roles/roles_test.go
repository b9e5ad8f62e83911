package roles

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/spf13/pflag"

	"github.com/settle-k8s/settle/internal/cli/watches"
	"github.com/settle-k8s/settle/test/harness"
)

func open(t *testing.T, entries string) (*entry, error) {
	all, err := watches.Read(write(t, entries, ""), Type(DefaultOptions()))
	if err != nil {
		return nil, err
	}
	return all[0].Content.(*entry), nil
}

func TestKeysAreNamedAsByOperatorSDK(t *testing.T) {
	for key, want := range map[string]string{
		"egressIPs": "egress_ips", "URLPath": "url_path", "s3Bucket": "s3_bucket", "MaxSize": "_max_size", "LOG_LEVEL": "_log_level",
		"my-key": "my_key", "size": "size", "serviceURL": "service_url", "": "", " ": "",
	} {
		harness.Must(t, harness.Equal(key, snakeCase(key), want))
	}
}

func TestVariablesAreThoseOfOperatorSDK(t *testing.T) {
	t.Setenv("REGION", "north")
	for keys, want := range map[string]string{
		"":                             `"max_size":1,"pod_labels":{"my_key":[{"__ansible_unsafe":"a"}]},"region":"north $UNSET_HERE"}`,
		"  snakeCaseParameters: false": `"maxSize":1,"podLabels":{"my-key":[{"__ansible_unsafe":"a"}]},"region":"north $UNSET_HERE"}`,
	} {
		e, err := open(t, appEntry+"  vars: {region: '${REGION} $UNSET_HERE'}\n"+keys)
		harness.Must(t, err)
		vars, err := e.variables(appManifest(t, "default", "{maxSize: 1, podLabels: {my-key: [a]}, region: south}")[0].Unstructured, e.main.Vars)
		harness.Must(t, err)
		text, _ := json.Marshal(vars)
		harness.Must(t, harness.Says(string(text), want, `"_ansible_example_com_app_spec":{"maxSize":1,`, `"ansible_operator_meta":{"name":{"__ansible_unsafe":"shop"}`))
	}
}

func TestASpecCannotSteerAnsible(t *testing.T) {
	e, err := open(t, appEntry+"  snakeCaseParameters: false")
	harness.Must(t, err)
	for _, spec := range []string{"{ansible_host: a}", "{a: [{__ansible_vault: b}]}", "{a: {'{{ b }}': c}}", "{'{% a %}': b}", "{'#jinja2:a': b}", "[a]"} {
		_, err := e.variables(appManifest(t, "default", spec)[0].Unstructured)
		harness.Fails(t, err, "the spec")
	}
}

func TestMistakesInAnEntryAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"  role: app":                          "either a role or a playbook",
		"  manageStatus: often":                "watches.yaml:5: manageStatus must be true or false",
		"  finalizer: {role: app}":             "needs a name",
		"  finalizer: {name: a.io/b}":          "needs a role, a playbook or vars",
		"  finalizer: {name: a.io/b, role: c}": "the role c was not found",
		"  overrideValues: {a: b}":             `there is no key "overrideValues"`,
	} {
		_, err := open(t, appEntry+keys)
		harness.Fails(t, err, want)
	}
}

func TestFlagsAreHonouredOrRefusedByName(t *testing.T) {
	for flag, want := range map[string]string{
		`--ansible-args=--tags "a, b" -e='c d'`: `["--tags" "a, b" "-e=c d"]`,
		"--proxy-port=8888":                     "[] <nil>",
		`--ansible-args=--tags "a`:              "not closed",
		"--ansible-max-runs=0":                  "above zero",
		"--ansible-verbosity=8":                 "from 0 to 7",
		"--ansible-log-events=some":             "tasks, everything or nothing",
	} {
		set := pflag.NewFlagSet("run", pflag.ContinueOnError)
		options := BindFlags(set)
		harness.Must(t, set.Parse([]string{flag}))
		o, err := options()
		harness.Must(t, harness.Says(fmt.Sprintf("%q %v", o.Args, err), want))
	}
}

func TestChangesRunBeforeRechecksWithoutStarvingThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, order := &slots{free: 1}, ""
		harness.Must(t, s.take(t.Context(), false))
		gone, cancel := context.WithCancel(t.Context())
		for _, name := range strings.Split("x r A B C D", " ") {
			ctx := map[bool]context.Context{true: gone, false: t.Context()}[name == "x"]
			go func() {
				if s.take(ctx, name < "a") == nil {
					order += name
					s.give()
				}
			}()
			synctest.Wait()
		}
		cancel()
		synctest.Wait()
		s.give()
		synctest.Wait()
		harness.Must(t, harness.Equal("the order, and what is free", fmt.Sprint(order, s.free), "ABCrD1"))
	})
}

func TestTheKindsThatTasksSpellOutAreFound(t *testing.T) {
	got := usesIn(`
- k8s_info:
    kind: Secret
- name: Bind it
  kubernetes.core.k8s:
    definition:
    - kind: RoleBinding
      roleRef:
        kind: ClusterRole
      metadata:
        ownerReferences:
        - apiVersion: v1
          kind: Node
      apiVersion: "rbac.authorization.k8s.io/v1"
    - apiVersion: apps/v1
      kind: Deployment
- k8s_status:
    api_version: a.io/v1
    kind: App
- debug: {msg: "{{ lookup('kubernetes.core.k8s', kind='Pod') }}"}
---
apiVersion: v1
{% if a %}
kind: Service
`)
	want := "[{/v1, Kind=Secret true} {rbac.authorization.k8s.io/v1, Kind=RoleBinding false} {apps/v1, Kind=Deployment false} {/v1, Kind=Service false} {/v1, Kind=Pod true}]"
	var uses []string
	for _, u := range got {
		uses = append(uses, fmt.Sprint("{", u.kind, " ", u.readOnly, "}"))
	}
	harness.Must(t, harness.Equal("uses", fmt.Sprint(uses), want))
}

func TestAnImageHoldsTheRolesAndNeedsAnsible(t *testing.T) {
	entries, err := watches.Read("testdata/watches.yaml", Type(DefaultOptions()))
	harness.Must(t, err)
	needs, err := entries[0].Content.Needs(t.Context(), nil)
	harness.Must(t, err)
	got := fmt.Sprint(slices.Sorted(maps.Keys(needs.Image.Files)), needs.Image.Programs)
	harness.Must(t, harness.Equal("the image", got, "[roles/app/tasks/main.yml roles/cleanup/tasks/main.yml] [ansible-playbook]"))
	harness.Must(t, harness.Says(fmt.Sprint(needs.Rules), "configmaps", "deployments", "events"))
}
