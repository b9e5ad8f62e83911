package scaffold

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/modfile"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cli/generate"
	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/internal/dev/manifest"
)

func must[V any](v V, err error) func(*testing.T) V {
	return func(t *testing.T) V {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func newProject(t *testing.T) *project.Project {
	plan := must(Init(InitOptions{Dir: t.TempDir(), Module: "example.com/shop", Domain: "example.com", Origin: Origin{Version: "v1.2.3"}}))(t)
	must(plan.Write())(t)
	return plan.Project
}

func (p *Plan) text(name string) string {
	return string(p.files[slices.IndexFunc(p.files, func(f *file) bool { return f.name == name })].text)
}

func api(group, version, kind string) API { return API{Selector: Selector{group, version, kind}} }

func kind(group, name string) generate.Kind {
	return generate.Kind{
		GroupVersionKind: schema.GroupVersionKind{Group: group + ".example.com", Version: "v1", Kind: name},
		Plural:           strings.ToLower(name) + "s", Package: "example.com/shop/api/" + group + "/v1", Namespaced: true, Stored: true,
	}
}

func TestProjectsNeedTheSameGoAsSettle(t *testing.T) {
	if own := must(modfile.Parse("go.mod", must(os.ReadFile("../../../go.mod"))(t), nil))(t); own.Go.Version != goVersion {
		t.Errorf("goVersion is %s, and go.mod says %s", goVersion, own.Go.Version)
	}
}

func TestBadNamesAreRefused(t *testing.T) {
	p := newProject(t)
	for _, a := range []API{
		api("", "v1", "A"), api("Shop", "v1", "A"), api("../up", "v1", "A"), api("internal", "v1", "A"), api("aux", "v1", "A"), api(strings.Repeat("a.", 120)+"a", "v1", "A"),
		api("a", "1", "A"), api("a", "v0", "A"), api("a", "v1gamma1", "A"), api("a", "v1\n", "A"),
		api("a", "v1", "widget"), api("a", "v1", "A_test"), api("a", "v1", "Ä"), api("a", "v1", `A{}"`), api("a", "v1", strings.Repeat("A", 51)),
		api("a", "v1", "WatchEvent"), api("a", "v1", "ListOptions"), api("a", "v1", "Status"),
		{Selector: Selector{"a", "v1", "A"}, Plural: "As"}, {Selector: Selector{"a", "v1", "A"}, Plural: "as,verbs=*"},
	} {
		if _, err := AddAPI(p, "example.com/shop", nil, a); !errors.As(err, new(InputError)) {
			t.Errorf("%+v: got %v", a, err)
		}
	}
}

func TestAwkwardNamesStayNames(t *testing.T) {
	p := newProject(t)
	plan := must(AddAPI(p, "example.com/shop", nil, api("3d-print.example.com", "v1", "No")))(t)
	sample := must(manifest.Parse("sample", []byte(plan.text("config/samples/no_v1.yaml"))))(t)[0]
	if got := sample.GroupVersionKind().String(); got != "3d-print.example.com/v1, Kind=No" {
		t.Errorf("the sample is of %s", got)
	}
	must(plan.Write())(t)
	main := must(AddAPI(p, "example.com/shop", nil, api("dprint", "v1", "Func")))(t).text("main.go")
	for _, want := range []string{`dprintv1 "example.com/shop/api/3d-print/v1"`, `mydprintv1 "example.com/shop/api/dprint/v1"`, "mydprintv1.AddToScheme"} {
		if !strings.Contains(main, want) {
			t.Errorf("main.go lacks %s:\n%s", want, main)
		}
	}
}

func TestKindsOfOneNameGetNamesOfTheirOwn(t *testing.T) {
	p := newProject(t)
	own := []generate.Kind{kind("shop", "Job"), kind("3d-print.eu", "Job")}
	var all string
	write := func(plan *Plan, err error) {
		t.Helper()
		for _, f := range must(must(plan, err)(t).Write())(t) {
			all += f.Name + "\n" + plan.text(f.Name)
		}
	}
	write(AddAPI(p, "example.com/shop", nil, api("shop", "v1", "Job")))
	write(AddAPI(p, "example.com/shop", own[:1], api("3d-print.eu", "v1", "Job")))
	write(AddController(p, own, Controller{API: API{Selector: Selector{Group: "batch", Kind: "Job"}}}))
	for _, group := range []string{"shop", "3d-print.eu", "batch"} {
		write(AddWebhook(p, own, Selector{Group: group, Kind: "Job"}))
		if _, err := AddWebhook(p, own, Selector{Group: group, Kind: "Job"}); err == nil {
			t.Errorf("%s got a second webhook", group)
		}
	}
	for _, want := range []string{
		"3d_print_job_v1.yaml", "func Test3dPrintJobController(", `"3d-print-job"`, "batch_job_controller.go", "registerBatchJobWebhook,",
		"name=default.jobs.shop.example.com,", "name=default.jobs.3d-print.eu.example.com,", "name=default.jobs.batch.example.com,",
	} {
		if !strings.Contains(all, want) {
			t.Errorf("nothing has %s", want)
		}
	}
}

func TestAKindFitsInWithTheOthers(t *testing.T) {
	p := newProject(t)
	own := []generate.Kind{kind("shop", "Widget")}
	for _, name := range []string{"WIDGET", "Widgets", "WidgetList"} {
		if _, err := AddAPI(p, "example.com/shop", own, api("shop", "v2", name)); err == nil || !strings.Contains(err.Error(), "same name in the cluster") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	own[0].Package = "example.com/shop/moved/v1"
	if got := must(AddAPI(p, "example.com/shop", own, api("shop", "v1", "Gadget")))(t).files[0].name; got != "moved/v1/register.go" {
		t.Errorf("the kind's package has %s", got)
	}
}

func TestARemovedPartComesBackOnce(t *testing.T) {
	p := newProject(t)
	must(must(AddWebhook(p, nil, Selector{Kind: "Pod"}))(t).Write())(t)
	must(0, os.Remove(p.Path("pod_webhook.go")))(t)
	if got := must(must(AddWebhook(p, nil, Selector{Kind: "Pod"}))(t).Write())(t); !slices.Equal(got, []Written{{"pod_webhook.go", true}}) {
		t.Errorf("it wrote %v", got)
	}
}

func TestInitLeavesABaseAlone(t *testing.T) {
	dir := t.TempDir()
	must(0, os.MkdirAll(dir+"/"+project.Base, 0o700))(t)
	if _, err := Init(InitOptions{Dir: dir, Module: "a.b/c", Domain: "a.b", Origin: Origin{Version: "v1.2.3"}}); err == nil {
		t.Error("it planned a project whose manifests cannot be generated")
	}
}

func TestInsertsKeepEveryLine(t *testing.T) {
	p := newProject(t)
	original := strings.ReplaceAll(string(must(os.ReadFile(p.Path("main.go")))(t))+"\n// Mine.\n", "\n", "\r\n")
	must(0, os.WriteFile(p.Path("main.go"), []byte(original), 0o600))(t)
	got := must(AddAPI(p, "example.com/shop", nil, api("shop", "v1", "Widget")))(t).text("main.go")
	var added []string
	for line := range strings.Lines(got) {
		if rest, kept := strings.CutPrefix(original, line); kept {
			original = rest
		} else {
			added = append(added, line)
		}
	}
	if original != "" || len(added) != 3 || strings.Count(got, "\n") != strings.Count(got, "\r\n") {
		t.Errorf("it added %q, and lost %q", added, original)
	}

	must(0, os.WriteFile(p.Path("main.go"), []byte("package main\n"), 0o600))(t)
	if _, err := AddController(p, nil, Controller{API: API{Selector: Selector{Kind: "Pod"}}}); err == nil || !strings.Contains(err.Error(), "+settle:insert:parts") {
		t.Errorf("without the comment, got %v", err)
	}
}

func TestKindsAreFoundOrNamed(t *testing.T) {
	p := newProject(t)
	own := []generate.Kind{kind("shop", "Widget"), kind("shop", "Job")}
	for of, want := range map[Selector]string{
		{Kind: "Deployment"}:                    `groups=apps,resources=deployments,`,
		{Kind: "NetworkPolicy"}:                 `groups=networking.k8s.io,resources=networkpolicies,`,
		{Kind: "Endpoints"}:                     `groups="",resources=endpoints,`,
		{Kind: "HorizontalPodAutoscaler"}:       `"k8s.io/api/autoscaling/v2"`,
		{Kind: "Event", Group: "events"}:        `"k8s.io/api/events/v1"`,
		{Kind: "Event", Group: "core"}:          `"k8s.io/api/core/v1"`,
		{Kind: "Event"}:                         "choose with --group",
		{Kind: "pods"}:                          `write it as "Pod"`,
		{Kind: "Pod", Version: "v2"}:            "nor the project",
		{Kind: "Scale"}:                         "nor the project",
		{Kind: "widget"}:                        `write it as "Widget"`,
		{Kind: "Widget", Group: "shop.example"}: "the project's own kind",
		{Kind: "Job"}:                           "pass --group batch",
		{Kind: "Job", Group: "batch"}:           `"k8s.io/api/batch/v1"`,
		{Kind: "Widget"}:                        "the project's own kind",
	} {
		plan, err := AddController(p, own, Controller{API: API{Selector: of}})
		got := ""
		if err != nil {
			got = err.Error()
		} else {
			got = string(plan.files[0].text)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%+v: want %s in:\n%s", of, want, got)
		}
	}
}

func TestAcronymsHavePlurals(t *testing.T) {
	p := newProject(t)
	for kind, want := range map[string]string{"DNS": "dnses", "Dns": "dnses", "API": "apis", "DNSRecord": "dnsrecords", "Policy": "policies"} {
		if _, err := AddAPI(p, "example.com/shop", nil, api("net", "v1", kind)); err != nil || api("net", "v1", kind).plural() != want {
			t.Errorf("%s: got %q and %v, want %q", kind, api("net", "v1", kind).plural(), err, want)
		}
	}
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for i := range 26 * 26 * 26 {
		kind := string([]byte{letters[i/26/26], letters[i/26%26], letters[i%26]})
		if plural := api("net", "v1", kind).plural(); plural != strings.ToLower(plural) || len(plural) > len(kind)+3 {
			t.Errorf("the plural of %s is %q", kind, plural)
		}
	}
}

func TestControllersOfOtherKindsNeedGoodNames(t *testing.T) {
	p := newProject(t)
	own := []generate.Kind{kind("shop", "Widget")}
	for c, want := range map[Controller]string{
		{API: api("a.io", "v1", "Issuer")}:                             "groups=a.io,resources=issuers,",
		{API: api("a.io", "v1", "Widget")}:                             "Controller[*unstructured.Unstructured]",
		{API: api("a.io", "v1", "Pod"), Package: "a.io/apis/certs/v1"}: "Controller[*certsv1.Pod]",
		{API: api("a.io", "", "Issuer")}:                               "needs its version",
		{API: api("a.io", "v1", "issuers")}:                            "as its objects do",
		{API: api("a.io,verbs=*", "v1", "Issuer")}:                     "must be lower-case",
		{API: api("a.io", "v1", "Issuer"), Package: `a.io/"`}:          "must be an import path",
		{API: api("networking.k8s.io", "v1", "Ingres")}:                "nor the project",
		{API: api("shop.example.com", "v1", "Widgit")}:                 "nor the project",
		{API: api("", "", "Pod"), Package: "a.io/v1"}:                  "are for a third party's kind",
		{API: api("", "", "Widget")}:                                   "with --condition",
		{API: api("", "", "Widget"), Condition: "BackedUp"}:            `ConditionType: "BackedUp"`,
		{API: api("", "", "Widget"), Condition: "Ready"}:               "main controller keeps Ready",
		{API: api("", "", "Widget"), Condition: `A"`}:                  "letters and digits",
		{API: api("", "", "Pod"), Condition: "BackedUp"}:               "the project's own kind",
	} {
		plan, err := AddController(p, own, c)
		got := fmt.Sprint(err)
		if err == nil {
			got = string(plan.files[0].text)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%+v: want %s in:\n%s", c, want, got)
		}
	}
}
