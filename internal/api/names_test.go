package api

import (
	"context"
	"flag"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/randfill"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/metrics"
	"github.com/settle-k8s/settle/internal/testenv"
	"github.com/settle-k8s/settle/webhook"
)

func TestFlagsAreAsRecorded(t *testing.T) {
	var flags flag.FlagSet
	var names []string
	new(settle.Options).BindFlags(&flags)
	flags.VisitAll(func(f *flag.Flag) { names = append(names, "--"+f.Name) })
	testenv.Recorded(t, "record/flags.txt", names)
}

func TestMetricsAreAsRecorded(t *testing.T) {
	mgr, err := settle.NewManager(&rest.Config{Host: "https://127.0.0.1:0"}, settle.Options{Name: "operator"})
	if err == nil {
		err = webhook.Register(mgr, webhook.Admission[*corev1.Pod]{Validate: func(context.Context, *webhook.Request, *corev1.Pod) error { return nil }})
	}
	if err != nil {
		t.Fatal(err)
	}
	descriptions := make(chan *prometheus.Desc)
	go func() {
		defer close(descriptions)
		mgr.Metrics().Describe(descriptions)
	}()
	var names []string
	for description := range descriptions {
		parts := regexp.MustCompile(`fqName: "(\w+)".*variableLabels: (\{[\w,]*\})`).FindStringSubmatch(description.String())
		names = append(names, parts[1]+parts[2])
	}
	names = slices.DeleteFunc(append(names, gauges(t)...), func(name string) bool {
		return strings.HasPrefix(name, "go_") || strings.HasPrefix(name, "process_") // those are Prometheus's
	})
	testenv.Recorded(t, "record/metrics.txt", names)
}

// gauges returns the metrics that are not described in advance, from a manager with one of everything.
func gauges(t *testing.T) (names []string) {
	var overview explain.Overview
	randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1).Fill(&overview)
	families, err := metrics.New(func() explain.Overview { return overview }).Registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		var labels []string
		for _, label := range family.Metric[0].Label {
			labels = append(labels, label.GetName())
		}
		names = append(names, family.GetName()+"{"+strings.Join(labels, ",")+"}")
	}
	return names
}

func TestRoutesAreAsRecorded(t *testing.T) {
	var names []string
	var walk func(path string, of reflect.Type)
	walk = func(path string, of reflect.Type) {
		switch {
		case of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice || of.Kind() == reflect.Map:
			walk(path, of.Elem())
		case of.Kind() != reflect.Struct || of.PkgPath() == "time":
			names = append(names, strings.TrimSuffix(path, "."))
		default:
			for field := range of.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.Anonymous && name == "" {
					walk(path, field.Type)
				} else if field.IsExported() && name != "-" {
					walk(path+name+".", field.Type)
				}
			}
		}
	}
	source := reflect.TypeFor[explain.Source]()
	for route, answer := range map[string]string{explain.OverviewPath: "Overview", explain.ObjectsPath: "Objects", explain.ExplainPath: "Stories"} {
		method, _ := source.MethodByName(answer)
		walk(route+" ", method.Type.Out(0))
	}
	testenv.Recorded(t, "record/routes.txt", names)
}
