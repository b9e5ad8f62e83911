package property

import (
	"context"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/internal/dev/devcluster"
	"github.com/settle-k8s/settle/test/harness"
)

// Each case ensures a random child, and then has others write to it while the intent
// changes and the operator restarts. After each Ensure, either the child is what the
// oracle says, or the parent is not Ready for a reason that the oracle confirms.
func TestReadyMeansRight(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	playCases(t, 2*len(kinds(0)), func(t *trial) {
		c := s.newCase(t)
		c.begin()
		for range 3 {
			c.round()
		}
	})
}

// A stage is what the cases share.
type stage struct {
	config           *rest.Config
	admin            dynamic.Interface
	scheme           *runtime.Scheme
	builtins, custom managedfields.TypeConverter
}

func newStage(t *testing.T) *stage {
	s := &stage{config: harness.Private(t, devcluster.Options{Bare: true}, "testdata").Config()}
	s.config.QPS, s.config.WarningHandler = -1, rest.NoWarnings{}
	var err error
	s.scheme, err = newScheme()
	harness.Must(t, err)
	s.admin, err = dynamic.NewForConfig(s.config)
	harness.Must(t, err)
	s.custom, err = gadgetTypes()
	harness.Must(t, err)
	s.builtins = applyconfigurations.NewTypeConverter(s.scheme)
	return s
}

// A fieldsCase is the story of one child, in a namespace of its own.
type fieldsCase struct {
	*trial
	*stage
	*child
	env    *harness.Env
	oracle *oracle
	story  []string

	typed, adopt, retain, replace bool
	options                       []settle.EnsureOption

	operator *steppedOperator // nil while it is down
	parent   *unstructured.Unstructured
	live     *unstructured.Unstructured // the child as it is stored, or nil
	recipe   recipe                     // of the latest valid intent
	accepted recipe                     // of the latest intent that the child has followed
}

func (s *stage) newCase(t *trial) *fieldsCase {
	all := kinds(t.worker)
	name := fmt.Sprintf("case-%d", t.seed)
	c := &fieldsCase{trial: t, stage: s, typed: t.chance(50), adopt: t.chance(15), retain: t.chance(10), replace: t.chance(40)}
	c.child = &child{kind: all[t.seed%uint64(len(all))].withCommon(), ctx: context.Background(), client: s.admin}
	if c.address.Name = name; !c.clusterScoped {
		c.address.Namespace = name
	}
	converter := s.builtins
	if c.Group == group {
		converter = s.custom
	}
	empty, err := converter.ObjectToTyped(&unstructured.Unstructured{Object: object{"apiVersion": c.GroupVersion().String(), "kind": c.Kind}})
	t.ok(err)
	c.shape = shape{empty.Schema(), empty.TypeRef()}
	c.oracle = &oracle{child: c.child, t: t, typed: c.typed, set: map[string]string{}}

	about := c.Kind + ", unstructured"
	if c.typed {
		about = c.Kind + ", typed"
	}
	use := func(wanted bool, name string, option settle.EnsureOption) {
		if wanted {
			about, c.options = about+", "+name, append(c.options, option)
		}
	}
	use(c.adopt, "Adopt", settle.Adopt())
	use(c.retain, "Retain", settle.Retain())
	use(c.replace, "Replace", settle.Replace())
	c.tell("the child: %s", about)

	c.create(resourceOf("v1", "Namespace", "namespaces"), "", name)
	c.env = harness.New(t.T, s.config, harness.Options{Scheme: s.scheme, Namespace: name})
	c.parent = c.create(parents(), name, "parent")
	t.Cleanup(func() {
		// It may hold a port or an address that the next case needs.
		err := c.in(c.Version).Delete(c.ctx, name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
		if err != nil && !apierrors.IsNotFound(err) {
			t.Error(err)
		}
	})
	return c
}

func (c *fieldsCase) create(r resource, namespace, name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(r.GroupVersionKind)
	obj.SetName(name)
	obj, err := c.admin.Resource(r.path()).Namespace(namespace).Create(c.ctx, obj, metav1.CreateOptions{})
	c.ok(err)
	return obj
}

func (c *fieldsCase) begin() {
	change := c.drawValid(func() recipe { return c.draw(c.dice, c.typed) })
	if c.adopt {
		c.createFirst(change.intent)
		change = c.expect()
	}
	c.tell("the intent: %s", encode(change.intent))
	c.follow(change)
}

// round is what happens between one Ensure and the next.
func (c *fieldsCase) round() {
	if c.chance(20) {
		c.stopOperator()
		c.tell("the operator goes down")
		c.tally.add("restart")
	}
	writes := pick(c.dice, 0, 1, 1, 2)
	for range writes {
		c.meddle()
	}
	if c.chance(10) {
		c.resetManagedFields()
	}
	switch {
	case c.chance(3):
		c.tryInvalid()
	case writes > 0 && c.chance(25):
		c.follow(c.expect())
	default:
		old, from := c.recipe, pick(c.dice, c.accepted, c.accepted, c.accepted, c.recipe)
		change := c.drawValid(func() recipe { return c.vary(c.dice, c.typed, from) })
		for i, knob := range c.knobs {
			if old[i] != c.recipe[i] {
				c.tell("the intent has %s in place of {%s}", knob.describe(c.recipe[i]), old[i])
			}
		}
		c.editParent()
		c.follow(change)
	}
}

// drawValid draws recipes until the server would create one. Not all knobs go together.
func (c *fieldsCase) drawValid(draw func() recipe) *change {
	for tries := 0; ; tries++ {
		c.recipe = draw()
		change, err := c.oracle.expect(c.build(c.shape, c.recipe), c.live)
		if err == nil {
			return change
		}
		if c.tally.add("an intent is drawn again: " + c.Kind); tries == 50 {
			c.Fatalf("the knobs of %s make no valid intent: %v", c.Kind, err)
		}
	}
}

func (c *fieldsCase) expect() *change {
	change, err := c.oracle.expect(c.build(c.shape, c.recipe), c.live)
	c.ok(err)
	return change
}

func (c *fieldsCase) editParent() {
	patch := fmt.Sprintf(`{"spec": {"serial": %d}}`, c.parent.GetGeneration())
	var err error
	c.parent, err = c.admin.Resource(parents().path()).Namespace(c.parent.GetNamespace()).Patch(c.ctx, c.parent.GetName(), types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	c.ok(err)
}

func (c *fieldsCase) running() *steppedOperator {
	if c.operator == nil {
		if c.operator = c.startOperator(); c.otherVersion != "" {
			c.tell("the operator starts, and writes %s", c.operator.version)
		}
	}
	return c.operator
}

func (c *fieldsCase) stopOperator() {
	if c.operator != nil {
		c.ok(c.operator.Stop())
		c.operator = nil
	}
}

func (c *fieldsCase) refresh() {
	var err error
	c.live, err = c.get()
	c.ok(err)
}

func (c *fieldsCase) tell(format string, args ...any) {
	c.story = append(c.story, fmt.Sprintf(format, args...))
}

func (c *fieldsCase) failf(format string, args ...any) {
	c.Helper()
	c.fail(c.Kind+": "+fmt.Sprintf(format, args...), c.story)
}

// brief keeps a server's message, which may hold a whole Pod template, to a line.
func brief(err error) string {
	text := strings.Join(strings.Fields(err.Error()), " ")
	if len(text) > 400 {
		return text[:300] + " … " + text[len(text)-100:]
	}
	return text
}
