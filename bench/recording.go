package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/settle-k8s/settle/bench/internal/dataset"
	"github.com/settle-k8s/settle/bench/internal/replay"
)

// A recording is the real server's objects of one kind, followed by as many copies as were asked for.
type recording struct {
	kind      kind
	originals []client.Object
	frames    []replay.Frame
}

// replay starts a server that holds count objects of k, which must have been seeded.
func (s *stage) replay(ctx context.Context, k kind, count int) (*replay.Server, *recording, error) {
	r := s.recordings[k.name]
	if r == nil {
		list := k.newList()
		if err := s.client.List(ctx, list); err != nil {
			return nil, nil, err
		}
		r = &recording{kind: k, originals: slices.DeleteFunc(items(list), isForeign)}
		s.recordings[k.name] = r
	}
	for len(r.frames) < count {
		frame, err := replay.Encode(watch.Added, r.object(len(r.frames)))
		if err != nil {
			return nil, nil, err
		}
		r.frames = append(r.frames, frame)
	}
	blank := k.newObject()
	blank.GetObjectKind().SetGroupVersionKind(k.gvk)
	server, err := replay.Start(s.plane.Config(), replay.Recording{Path: k.path, Blank: blank, Items: r.frames[:count]})
	return server, r, err
}

// object returns the i'th object. A copy has a namespace, UID, owner and workload of its own, so it
// shares no key or index entry with its original, and lies far from it in any order.
func (r *recording) object(i int) client.Object {
	obj, _ := r.originals[i%len(r.originals)].DeepCopyObject().(client.Object)
	obj.GetObjectKind().SetGroupVersionKind(r.kind.gvk)
	n := i / len(r.originals)
	if n == 0 {
		return obj
	}
	obj.SetNamespace(fmt.Sprintf("z%02d-%s", n, obj.GetNamespace()))
	obj.SetUID(uuid.NewUUID())
	if labels := obj.GetLabels(); labels[dataset.WorkloadLabel] != "" {
		labels[dataset.WorkloadLabel] += strconv.Itoa(n)
	}
	owners := obj.GetOwnerReferences()
	for at := range owners {
		owners[at].UID = types.UID(fmt.Sprintf("%02d", n)) + owners[at].UID[2:9] + "copy" + owners[at].UID[13:]
	}
	return obj
}

// isForeign reports whether obj is the control plane's own, and no part of the test data.
func isForeign(obj client.Object) bool { return obj.GetNamespace() == "kube-system" }
