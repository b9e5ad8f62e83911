package main

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// hotKeys is how many objects the hot reads go round.
const hotKeys = 32

// coldRounds is how often a cold row reads each object. It is more than once, so that the peer
// collects garbage. It is no more, because settle keeps an object decoded after ten misses in quick
// succession, and none of these rows may gain by that.
const coldRounds = 2

// readScenario syncs a kind from the real server, and reads it in every way.
func readScenario(p plan, k kind) scenario {
	sc := scenario{name: k.name, needs: []kind{k}, prepare: onRealServer, measure: withReader(k, measureReads)}
	if p.Quick {
		sc.prepare = func(ctx context.Context, s *stage) (setting, error) {
			server, _, err := s.replay(ctx, k, p.Objects)
			if err != nil {
				return setting{}, err
			}
			return setting{server: server.Config(), close: server.Close}, nil
		}
	}
	return sc
}

func measureReads(ctx context.Context, s kindReader) error {
	if err := s.load(ctx, s.Objects); err != nil {
		return err
	}
	keys, err := s.shuffledKeys(ctx)
	if err != nil || s.kind.name == configMaps().name {
		return err
	}
	getAmong := func(keys []client.ObjectKey) func(int) error {
		return func(i int) error {
			_, err := s.get(ctx, s.kind, keys[i%len(keys)])
			return err
		}
	}
	if err := s.recordReads("get cold", coldRounds*len(keys), getAmong(keys)); err != nil {
		return err
	}
	if err := s.recordRead("get hot", getAmong(keys[:hotKeys])); err != nil {
		return err
	}
	if err := s.recordReads("list all", coldRounds, func(int) error {
		_, err := s.list(ctx, s.kind, query{})
		return err
	}); err != nil || s.kind.name != pods().name {
		return err
	}
	return measurePodReads(ctx, s)
}

func measurePodReads(ctx context.Context, s kindReader) error {
	if err := s.recordListOfTen(ctx, "list by label", byLabel); err != nil {
		return err
	}
	if err := s.recordListOfTen(ctx, "list by owner", byOwner); err != nil || s.Quick {
		return err
	}
	if err := s.recordListOfTen(ctx, "list by label in namespace", byLabelInNamespace); err != nil {
		return err
	}
	debug.FreeOSMemory() // or the clearing up after those reads would count
	return s.recordCPU("event", s.changeCount(), func() error {
		_, err := s.absorb(ctx, changePods, 10*time.Millisecond)
		return err
	})
}

// shuffledKeys also checks that the library holds every object.
func (s kindReader) shuffledKeys(ctx context.Context) (keys []client.ObjectKey, err error) {
	objects, err := s.list(ctx, s.kind, query{})
	if err != nil {
		return nil, err
	}
	if objects = slices.DeleteFunc(objects, isForeign); len(objects) != s.Objects {
		return nil, fmt.Errorf("it listed %d objects of %d", len(objects), s.Objects)
	}
	for _, i := range shuffled(len(objects)) {
		// Keys that lay inside the objects would be slower to reach for some libraries than for others.
		keys = append(keys, client.ObjectKey{Namespace: strings.Clone(objects[i].GetNamespace()), Name: strings.Clone(objects[i].GetName())})
	}
	return keys, nil
}
