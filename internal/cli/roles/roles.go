// Package roles is the type of entry in a watches file that runs an Ansible role or playbook.
package roles

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/settle-k8s/settle/internal/cli/watches"
)

// Type is for entries with the key "role" or "playbook". They share one limit on runs.
func Type(o Options) watches.Type {
	r := &runner{Options: o, slots: &slots{free: o.MaxRuns}, metrics: metrics{defined: map[string]prometheus.Collector{}}}
	return watches.Type{
		Markers: []string{"role", "playbook"},
		Keys: []string{
			"vars", "finalizer", "manageStatus", "snakeCaseParameters", "markUnsafe", "maxRunnerArtifacts",
			"watchDependentResources", "watchClusterScopedResources", "watchAnnotationsChanges", "blacklist",
		},
		Expand: expandEnvironment,
		Open:   r.open,
	}
}

var variable = regexp.MustCompile(`\$(\w+|\{\w+\})`)

// expandEnvironment leaves a variable that is not set as it is written.
func expandEnvironment(text string) string {
	return variable.ReplaceAllStringFunc(text, func(written string) string {
		if value, ok := os.LookupEnv(strings.Trim(written, "${}")); ok {
			return value
		}
		return written
	})
}

// A play is a role or a playbook, with its variables.
type play struct {
	Role     string         `json:"role"`
	Playbook string         `json:"playbook"`
	Vars     map[string]any `json:"vars"`

	inImage string // a path at which an image's settle finds it
}

// An entry is what one kind is reconciled with.
type entry struct {
	*runner
	kind      schema.GroupVersionKind
	dir       string // of the watches file; absolute
	main      play
	finalizer struct {
		Name string `json:"name"`
		play
	}

	manageStatus, snakeCase                       bool
	watchReads, watchClusterScope, watchAnnotated bool
	unwatched                                     []metav1.GroupVersionKind
	hasPeriod                                     bool
	workers, verbosity                            int
}

func (r *runner) open(w *watches.Watch) (_ watches.Content, err error) {
	e := &entry{runner: r, kind: w.Kind, manageStatus: true, snakeCase: true, watchReads: true, hasPeriod: r.HasPeriod || w.Has("reconcilePeriod"), verbosity: r.Verbosity}
	if e.dir, err = filepath.Abs(w.Dir()); err != nil {
		return nil, err
	}
	const aBool = "true or false"
	if err := cmp.Or(
		w.Decode("role", &e.main.Role, "a name or a path"), w.Decode("playbook", &e.main.Playbook, "a path"), w.Decode("vars", &e.main.Vars, "a map of variables"),
		w.Decode("finalizer", &e.finalizer, "a map with a name, and a role, a playbook or vars"),
		w.Decode("manageStatus", &e.manageStatus, aBool), w.Decode("snakeCaseParameters", &e.snakeCase, aBool),
		w.Decode("watchDependentResources", &e.watchReads, aBool), w.Decode("watchClusterScopedResources", &e.watchClusterScope, aBool),
		w.Decode("watchAnnotationsChanges", &e.watchAnnotated, aBool), w.Decode("blacklist", &e.unwatched, "a list of maps with a group, a version and a kind"),
		// A spec's text is always marked, and no artifacts are kept.
		w.Decode("markUnsafe", new(bool), aBool), w.Decode("maxRunnerArtifacts", new(int), "a whole number"),
		e.readNumber(w, "MAX_CONCURRENT_RECONCILES", &e.workers), e.readNumber(w, "ANSIBLE_VERBOSITY", &e.verbosity),
		e.locate(w, "", &e.main),
	); err != nil {
		return nil, err
	}
	switch f := &e.finalizer; {
	case !w.Has("finalizer"):
	case len(validation.IsQualifiedName(f.Name)) > 0:
		return nil, w.Errorf("finalizer", `the finalizer needs a name such as "example.com/cleanup"`)
	case f.Role != "" || f.Playbook != "":
		return e, e.locate(w, "finalizer.", &f.play)
	case len(f.Vars) == 0:
		return nil, w.Errorf("finalizer", "the finalizer needs a role, a playbook or vars")
	default:
		f.Role, f.Playbook = e.main.Role, e.main.Playbook
	}
	return e, nil
}

// readNumber reads a variable of the environment such as ANSIBLE_VERBOSITY_KIND_GROUP, if it is set.
func (e *entry) readNumber(w *watches.Watch, prefix string, into *int) (err error) {
	name := strings.ToUpper(strings.ReplaceAll(prefix+"_"+e.kind.Kind+"_"+e.kind.Group, ".", "_"))
	if text := os.Getenv(name); text != "" {
		if *into, err = strconv.Atoi(text); err != nil || *into < 0 {
			return w.Errorf("", "$%s must be a whole number", name)
		}
	}
	return nil
}

// locate makes the path in p absolute. A role of a collection is left for Ansible to find.
func (e *entry) locate(w *watches.Watch, at string, p *play) (err error) {
	if (p.Role == "") == (p.Playbook == "") {
		return w.Errorf(at+"role", "name either a role or a playbook")
	}
	key, name, places := "playbook", &p.Playbook, []string{e.dir, "."}
	if p.Role != "" {
		key, name, places = "role", &p.Role, slices.Concat(e.rolesPath(), places)
	}
	if filepath.IsAbs(*name) {
		places = []string{""}
	}
	for _, place := range places {
		// Operator SDK also looks in a directory "roles" of each.
		for _, within := range []string{filepath.Clean(*name), filepath.Join(key+"s", *name)} {
			path := filepath.Join(place, within)
			if info, err := os.Stat(path); err == nil && info.IsDir() == (key == "role") {
				if p.inImage = filepath.ToSlash(within); !slices.Contains([]string{"", ".", e.dir}, place) {
					p.inImage = "roles/" + p.inImage
				}
				*name, err = filepath.Abs(path)
				return err
			}
		}
	}
	if key == "role" && strings.Count(*name, ".") >= 2 && !strings.Contains(*name, "/") {
		return nil
	}
	return w.Errorf(at+key, "the %s %s was not found; give its path from this file, or put it in the directory %ss", key, *name, key)
}

func (e *entry) rolesPath() []string {
	return append(filepath.SplitList(cmp.Or(e.RolesPath, os.Getenv("ANSIBLE_ROLES_PATH"))), filepath.Join(e.dir, "roles"))
}
