package cache

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	// maxDoubtedKeys is how many keys of a partition can be in doubt before all of it is.
	maxDoubtedKeys = 4096
	// A list asks about each key in doubt only if there are a few. Otherwise it compares
	// the whole partition, at the cost of one more request for every objectsPerRequest.
	fewDoubts         = 8
	objectsPerRequest = 100
)

// doubts are the keys of which a store may know less than this process does.
type doubts struct {
	mu     sync.Mutex
	keys   map[types.NamespacedName]doubt
	all    uint64 // the value of raised when every key was last put in doubt, or 0
	raised uint64 // counts them
}

type doubt struct {
	raised uint64
	until  string // a version at which the watch settles it, if one is known
}

func (d doubt) settledAt(version string) bool {
	order, ok := wire.CompareVersions(version, d.until)
	return ok && order >= 0
}

// doubt notes that the store may be behind what this process knows of key.
func (p *partition) doubt(key types.NamespacedName) { p.doubtUntil(key, "") }

// doubtUntil is doubt for what was known at a version, and so lasts only until the watch gets there.
func (p *partition) doubtUntil(key types.NamespacedName, until string) {
	version, d, raised := p.store.Version(), &p.doubts, doubt{until: until}
	if raised.settledAt(version) {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if earlier, ok := d.keys[key]; ok && until != "" && !earlier.settledAt(until) { // the longer lasting holds
		raised.until = earlier.until
	}
	if len(d.keys) == maxDoubtedKeys {
		d.dropLocked(func(old doubt) bool { return old.settledAt(version) })
		if len(d.keys) > maxDoubtedKeys/2 {
			d.keys, d.all = nil, d.raised
		}
	}
	if d.keys == nil {
		d.keys = map[types.NamespacedName]doubt{}
	}
	d.raised++
	raised.raised = d.raised
	d.keys[key] = raised
}

func (d *doubts) dropLocked(drop func(doubt) bool) {
	if maps.DeleteFunc(d.keys, func(_ types.NamespacedName, old doubt) bool { return drop(old) }); len(d.keys) == 0 {
		d.keys = nil // a map never shrinks
	}
}

// resolve asks the server about key if it is in doubt.
func (p *partition) resolve(ctx context.Context, key types.NamespacedName) error {
	d := &p.doubts
	d.mu.Lock()
	open, doubted := d.keys[key]
	all := d.all > 0
	d.mu.Unlock()
	switch {
	case all:
		return p.resolveAtOnce(ctx)
	case !doubted:
		return nil
	case !open.settledAt(p.store.Version()):
		if err := p.refresh(ctx, key); err != nil {
			return fmt.Errorf("checking what became of %s %s: %w", p.kind.gvk.Kind, key, err)
		}
	}
	// A doubt raised during the request may be about a later write, so it stays.
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.keys[key] == open {
		delete(d.keys, key)
	}
	return nil
}

// resolveAll resolves every doubt in namespace, or in all of them for "".
func (p *partition) resolveAll(ctx context.Context, namespace string) error {
	keys, all := p.doubts.open(namespace, p.store.Version())
	if all || len(keys) > fewDoubts && len(keys) > p.store.Stats().Objects/objectsPerRequest {
		return p.resolveAtOnce(ctx)
	}
	for _, key := range keys {
		if err := p.resolve(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// open returns the keys in namespace that are still in doubt with the watch at version.
func (d *doubts) open(namespace, version string) (keys []types.NamespacedName, all bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dropLocked(func(old doubt) bool { return old.settledAt(version) })
	for key := range d.keys {
		if namespace == "" || key.Namespace == namespace {
			keys = append(keys, key)
		}
	}
	return keys, d.all > 0
}

// resolveAtOnce resolves all doubts raised so far by one list of metadata.
func (p *partition) resolveAtOnce(ctx context.Context) error {
	d := &p.doubts
	d.mu.Lock()
	raised := d.raised
	d.mu.Unlock()
	if err := p.compare(ctx); err != nil {
		return fmt.Errorf("checking what became of each %s: %w", p.kind.gvk.Kind, p.kind.cache.unserved(p.kind.gvk, err))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dropLocked(func(old doubt) bool { return old.raised <= raised }); d.all <= raised {
		d.all = 0
	}
	return nil
}
