package property

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"
)

// A kind says what the manifests of one kind of child vary in, and what is particular to it.
type kind struct {
	resource
	knobs []knob
	// extras are what only others write, such as an injected sidecar.
	extras []knob

	clusterScoped bool
	scalable      bool
	irreplaceable bool     // Replace may not delete it
	otherVersion  string   // that is served too
	template      []string // where its Pod template is
	// defaultsToTrue is the path of a bool whose Go field is not a pointer.
	defaultsToTrue string
	// derived is the path of a default that follows from the intent, so that it is not for others to set.
	derived string
	// allocated holds the ends of paths whose values the server chooses for each object.
	allocated []string
	// twins holds pairs of JSON texts. No two objects can have the first, so a trial create has the second.
	twins []string
	// status is what the kind's controller would report.
	status string
}

// kinds returns every kind. Cases that run at once differ in worker, and so in their fixed ports and addresses.
func kinds(worker int) []kind {
	return []kind{
		deployment(), statefulSet(), daemonSet(), job(), cronJob(), pod(),
		service(worker), ingress(), networkPolicy(),
		secret(), configMap(), claim(),
		autoscaler(), disruptionBudget(),
		serviceAccount(), role(), clusterRole(), roleBinding(), clusterRoleBinding(),
		gadget(),
		// The kinds with the most ways to go wrong come twice.
		deployment(), service(worker), gadget(),
	}
}

// A knob is one thing that manifests differ in.
type knob struct {
	at      string   // a path such as "spec.containers[main]"
	options []string // fields in YAML, to be put there; empty for none
	zeros   []string // further options, which a Go type cannot express
	rare    bool     // it is turned less often, since the child cannot follow in place
}

func oneOf(at string, options ...string) knob { return knob{at: at, options: options} }

// maybe is oneOf, or more often than not nothing.
func maybe(at string, options ...string) knob {
	return oneOf(at, append(make([]string, len(options)), options...)...)
}

func (k knob) orZero(options ...string) knob { k.zeros = options; return k }

func (k knob) immutable() knob { k.rare = true; return k }

func (k knob) draw(d dice, typed bool) string {
	if typed {
		return pick(d, k.options...)
	}
	return pick(d, slices.Concat(k.options, k.zeros)...)
}

// fragment returns the part of an object that an option stands for.
func (k knob) fragment(option string) object {
	obj := object{}
	if option == "" {
		return obj
	}
	if err := yaml.Unmarshal([]byte("{"+option+"}"), &obj); err != nil {
		panic(option + ": " + err.Error())
	}
	for _, step := range slices.Backward(strings.FieldsFunc(k.at, func(r rune) bool { return r == '.' })) {
		if list, name, isItem := strings.Cut(strings.TrimSuffix(step, "]"), "["); isItem {
			obj["name"] = name
			obj = object{list: []any{obj}}
		} else {
			obj = object{step: obj}
		}
	}
	return obj
}

func (k knob) describe(option string) string {
	return strings.TrimSpace(k.at + " {" + option + "}")
}

// withCommon adds what kinds have in common.
func (k kind) withCommon() kind {
	if k.scalable {
		k.extras = append(k.extras, oneOf("spec", `replicas: 7`))
	}
	k.knobs = append(k.knobs,
		maybe("metadata", `labels: {tier: web}`, `labels: {tier: db, example.com/team: shop}`),
		maybe("metadata", `annotations: {note: one}`, `annotations: {note: "", example.com/link: two}`).orZero(`annotations: null`),
	)
	k.extras = append(k.extras, oneOf("metadata", `labels: {cost-center: "7"}`, `annotations: {example.com/audited: "yes"}`))
	return k
}

// A recipe holds an option for each of a kind's knobs.
type recipe []string

func (k kind) draw(d dice, typed bool) (r recipe) {
	for _, knob := range k.knobs {
		r = append(r, knob.draw(d, typed))
	}
	return r
}

// vary returns r with a few knobs turned.
func (k kind) vary(d dice, typed bool, r recipe) recipe {
	varied := slices.Clone(r)
	for turns := d.between(1, 3); turns > 0 || slices.Equal(varied, r); {
		i := d.IntN(len(r))
		if option := k.knobs[i].draw(d, typed); option != varied[i] && (!k.knobs[i].rare || d.chance(30)) {
			varied[i] = option
			turns--
		}
	}
	return varied
}

func (k kind) build(s shape, r recipe) object {
	obj := object{}
	for i, knob := range k.knobs {
		obj = s.merge(obj, knob.fragment(r[i]))
	}
	return obj
}

func (k kind) isAllocated(path string) bool {
	return slices.ContainsFunc(k.allocated, func(end string) bool { return strings.HasSuffix(path, end) })
}
