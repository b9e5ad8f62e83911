package property

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/settle-k8s/settle/internal/dev/manifest"
	"github.com/settle-k8s/settle/internal/sim/simulator"
	"github.com/settle-k8s/settle/test/harness"
)

// Each case has two controllers keep the children of a few parents, through changes of
// plan, failing passes, crashes, restores and every kind of deletion. The model fails it
// as soon as something is lost, and at rest if something has leaked or is still refused.
//
// A seed decides the story and each write's latency, but not Go's scheduler or the
// runtime's jitter. If a replay passes, repeat it with -count.
func TestChildrenAreNeitherLostNorLeaked(t *testing.T) {
	t.Parallel()
	scheme, err := newScheme()
	harness.Must(t, err)
	crd, err := manifest.Read(parentsCRD)
	harness.Must(t, err)
	var compiled simulator.CRDCache
	playCases(t, 40, func(t *trial) {
		synctest.Test(t.T, func(bubble *testing.T) {
			t.T = bubble
			server, err := simulator.New(simulator.Options{Seed: t.seed, CRDs: &compiled})
			t.ok(err)
			c := &ownershipCase{trial: t, scheme: scheme, server: server}
			defer c.close()
			c.open(crd[0])
			c.play()
		})
	})
}

// An ownershipCase is the story of one simulated cluster.
type ownershipCase struct {
	*trial
	scheme *runtime.Scheme
	server *simulator.Server
	user   dynamic.Interface
	model  *model
	slots  []slot // the few that this story uses, so that its steps meet

	process *process // nil while the operator is down
	fuse    fuse
}

func (c *ownershipCase) open(crd manifest.Object) {
	cfg := c.server.Config()
	cfg.UserAgent = user
	var err error
	c.user, err = dynamic.NewForConfig(cfg)
	c.ok(err)
	c.create(ref{resource: resourceOf("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")}, crd.DeepCopy())
	time.Sleep(time.Second)

	c.model = newModel(map[string]bool{"alpha": c.chance(60), "beta": c.chance(30)})
	c.server.OnCommit(c.model.committed)
	c.tell("the controllers have a Finalize: %v", c.model.finalizes)
	c.slots = slots()
	c.Shuffle(len(c.slots), func(i, j int) { c.slots[i], c.slots[j] = c.slots[j], c.slots[i] })
	c.slots = c.slots[:c.between(2, 5)]
}

func (c *ownershipCase) close() {
	if c.process != nil {
		c.process.crash()
	}
	c.stopOperator()
	c.server.Close()
	time.Sleep(time.Minute) // for stragglers; the clock stops when the test returns
}

func (c *ownershipCase) play() {
	c.startOperator()
	c.createParent()
	c.pause()
	for range c.between(8, 16) {
		c.step()
		c.pause()
	}
	c.rest()
	if c.chance(30) {
		c.tell("the operator goes down")
		c.stopOperator()
	}
	for _, o := range c.living() {
		c.deleteParent(o)
	}
	c.wait(time.Second)
	c.rest()
	c.checkNothingIsLeft()
}

// pause lets the next step come in the middle of a pass, just after it, or when all is at rest.
func (c *ownershipCase) pause() {
	if c.chance(35) {
		c.rest()
		return
	}
	if c.chance(40) {
		c.startOperator()
	}
	c.wait(pick(c.dice, time.Millisecond, 40*time.Millisecond, 150*time.Millisecond, 700*time.Millisecond))
	synctest.Wait()
}

// rest runs the operator until nothing happens any more, and checks that nothing is left to do.
func (c *ownershipCase) rest() {
	c.startOperator()
	c.waitForQuiet(2 * maxBackoff)
	if c.model.unfinished() == nil {
		return
	}
	c.waitForQuiet(6 * time.Minute) // longer than any timer of the runtime's
	if problem := c.model.unfinished(); problem != nil {
		c.report(*problem)
	}
}

func (c *ownershipCase) waitForQuiet(quiet time.Duration) {
	activity := func() (n int) {
		c.model.locked(func() { n = c.model.activity })
		return n
	}
	for range 10 {
		before := activity()
		if c.wait(quiet); activity() == before {
			return
		}
	}
	var latest ref
	c.model.locked(func() { latest = c.model.story[len(c.model.story)-1].about })
	c.report(line{latest, "The cluster never comes to rest."})
}

// checkNothingIsLeft looks for the runtime's own objects, once every parent is gone.
func (c *ownershipCase) checkNothingIsLeft() {
	for _, o := range c.model.owners {
		for _, t := range o.tenures {
			if t.adrift {
				return
			}
		}
	}
	left, err := c.user.Resource(revisions().path()).List(c.Context(), metav1.ListOptions{})
	if c.ok(err); len(left.Items) > 0 {
		c.report(line{text: "An object of the runtime's has leaked: ControllerRevision " + left.Items[0].GetName() + "."})
	}
}

// check fails the case if the model has found fault with a change.
func (c *ownershipCase) check() {
	var problem *line
	if c.model.locked(func() { problem = c.model.problem }); problem != nil {
		c.report(*problem)
	}
	if unsupported := c.server.Unsupported(); len(unsupported) > 0 {
		c.report(line{text: "The simulator does not do this: " + unsupported[0]})
	}
}

// report fails the case, with the part of the story that bears on the problem.
func (c *ownershipCase) report(problem line) {
	var story []string
	c.model.locked(func() {
		for _, l := range c.model.story {
			if l.about == (ref{}) || l.about == problem.about {
				story = append(story, l.text)
			}
		}
	})
	if len(story) > 80 {
		story = slices.Concat(story[:60], []string{"…"}, story[len(story)-20:])
	}
	c.fail(problem.text, story)
}

func (c *ownershipCase) tell(format string, args ...any) { c.model.tell(ref{}, format, args...) }
