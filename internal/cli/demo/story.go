package demo

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/settle-k8s/settle"
	v1 "github.com/settle-k8s/settle/examples/database/api/v1"
	"github.com/settle-k8s/settle/examples/database/config"
	"github.com/settle-k8s/settle/examples/database/operator"
)

const (
	lookEvery = 100 * time.Millisecond
	// patience is how long a step may take. Only a failure takes that long.
	patience = 2 * time.Minute
)

// A story plays the user. It learns what happens from the API server alone, never from the operator.
type story struct {
	user   *settle.Client // of a manager that never runs, so its reads are live
	out    io.Writer
	sample *v1.Database
	seen   scene
	steps  int
}

// A step is one thing that the user does, and what should come of it.
type step struct {
	title   string
	act     func(context.Context) error
	until   func(scene) bool
	outcome string // printed only once until holds
}

func newStory(cfg *rest.Config, out io.Writer, log *slog.Logger) (*story, error) {
	scheme, err := operator.Scheme()
	if err != nil {
		return nil, err
	}
	user, err := settle.NewManager(cfg, settle.Options{Name: "settle-demo", Scheme: scheme, Logger: log})
	if err != nil {
		return nil, err
	}
	sample := &v1.Database{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault}}
	if err := yaml.UnmarshalStrict([]byte(config.Sample), sample); err != nil {
		return nil, fmt.Errorf("reading the sample Database: %w", err)
	}
	return &story{user: user.Client(), out: out, sample: sample}, nil
}

// tell plays the story. With encore it then leaves a Ready Database behind.
func (s *story) tell(ctx context.Context, encore bool) error {
	fmt.Fprintln(s.out, "Below is what the API server shows after each step: + new, ~ changed, - gone.")
	for _, next := range []func() step{s.create, s.breakService, s.scale, s.delete} {
		if err := s.play(ctx, next()); err != nil {
			return err
		}
	}
	claims, err := settle.List[*corev1.PersistentVolumeClaim](ctx, s.user, settle.InNamespace(s.sample.Namespace), labelled(s.sample))
	if err != nil {
		return err
	}
	if len(claims) > 0 {
		fmt.Fprintf(s.out, "   Its %d volume claims stay, so that deleting a Database loses no data.\n", len(claims))
	}
	if !encore {
		return nil
	}
	again := s.create()
	again.title = "Create it again, for you to play with"
	return s.play(ctx, again)
}

func (s *story) create() step {
	db := s.sample.DeepCopy()
	return step{
		title:   fmt.Sprintf("Create the Database %s: PostgreSQL %s, %d members", db.Name, db.Spec.Version, db.Spec.Members),
		act:     func(ctx context.Context) error { return s.user.Create(ctx, db) },
		until:   func(now scene) bool { return now.ready(db.Spec.Members) },
		outcome: "It has a Secret, a Service and a StatefulSet, and is Ready.",
	}
}

func (s *story) breakService() step {
	service := s.seen.services[0]
	return step{
		title:   "Delete its Service, as if by accident",
		act:     func(ctx context.Context) error { return s.user.Delete(ctx, service) },
		until:   func(now scene) bool { return now.ready(s.sample.Spec.Members) && now.services[0].UID != service.UID },
		outcome: "The operator has made a new one.",
	}
}

func (s *story) scale() step {
	db := s.seen.database.DeepCopy()
	members := db.Spec.Members + 1
	return step{
		title: fmt.Sprintf("Scale it to %d members", members),
		act: func(ctx context.Context) error {
			return s.user.Edit(ctx, db, func() error {
				db.Spec.Members = members
				return nil
			})
		},
		until:   func(now scene) bool { return now.ready(members) },
		outcome: "It is Ready again, with every member up.",
	}
}

func (s *story) delete() step {
	db := s.seen.database
	return step{
		title:   "Delete the Database",
		act:     func(ctx context.Context) error { return s.user.Delete(ctx, db) },
		until:   func(now scene) bool { return len(now.rows()) == 0 },
		outcome: "Its children have gone with it.",
	}
}

// play acts, and then prints each change that it sees until the step is done.
func (s *story) play(ctx context.Context, st step) error {
	s.steps++
	fmt.Fprintf(s.out, "\n%d. %s\n", s.steps, st.title)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	if err := st.act(ctx); err != nil {
		return fmt.Errorf("step %d: %w", s.steps, err)
	}
	began := time.Now()
	err := wait.PollUntilContextCancel(ctx, lookEvery, true, func(ctx context.Context) (bool, error) {
		now, err := look(ctx, s.user, s.sample)
		if err != nil {
			return false, err
		}
		for _, line := range changes(s.seen.rows(), now.rows()) {
			fmt.Fprintf(s.out, "   %4.1fs  %s\n", time.Since(began).Seconds(), line)
		}
		s.seen = now
		return st.until(now), nil
	})
	if err != nil {
		return fmt.Errorf("step %d got no further than shown in %v: %w", s.steps, time.Since(began).Round(time.Second), err)
	}
	fmt.Fprintf(s.out, "   %s\n", st.outcome)
	return nil
}
