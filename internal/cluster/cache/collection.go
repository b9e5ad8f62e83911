package cache

import (
	"context"
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

// maxDoubts is how many deleted objects are cheaper to ask about one by one than by a catch-up.
const maxDoubts = 16

// DeletesCollection reports whether w deletes all that its query selects in Key's namespace.
func (w Write) DeletesCollection() bool { return w.Method == http.MethodDelete && w.Key.Name == "" }

// DeletedItems returns the objects that the deletion of a collection names in its reply, if it does.
func DeletedItems(reply wire.Reply) (items []metav1.PartialObjectMetadata, known bool) {
	var list metav1.PartialObjectMetadataList
	known = reply.Status == nil && json.Unmarshal(reply.Object.Data, &list) == nil
	return list.Items, known
}

func (c *Cache) deleteCollection(ctx context.Context, w Write) (wire.Reply, error) {
	kind := w.Resource.Kind
	w.Format = wire.Format{MetadataOnly: true}
	reply, err := c.Client.Do(ctx, w.Request)
	switch items, known := DeletedItems(reply); {
	case isUnknownPath(err):
		return reply, c.unservedWrite(w, err)
	case w.DryRun, apierrors.IsBadRequest(err), apierrors.IsMethodNotSupported(err):
	case !known || len(items) > maxDoubts: // a request that failed may have deleted some
		c.catchUpKind(kind.GroupKind(), w.Key.Namespace)
	default:
		for _, item := range items {
			c.Doubt(kind.GroupKind(), types.NamespacedName{Namespace: item.Namespace, Name: item.Name})
		}
	}
	return reply, err
}
