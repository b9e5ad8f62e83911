package access

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/settle-k8s/settle/internal/cluster/cache"
	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/observe/explain"
	"github.com/settle-k8s/settle/internal/observe/redact"
	"github.com/settle-k8s/settle/internal/patch"
)

// describe starts the record of a write.
func (c *Client) describe(wr *Write) explain.Written {
	kind := wr.Resource.Kind
	record := explain.Written{
		Write:        explain.Write{Verb: strings.ToLower(wr.Options.Call), Object: explain.RefIn(c.Cluster.Cache, kind, wr.Key), Subresource: wr.Subresource, DryRun: wr.DryRun},
		Effect:       cache.Change{Cache: c.Cluster.Cache, Kind: kind},
		GenerateName: wr.Object.GetGenerateName(),
	}
	if wr.DeletesCollection() {
		record.Object.Name = "*"
	}
	record.Effect.Store, record.Effect.Old = c.Cluster.Cache.Peek(kind, wr.Key)
	return record
}

// exchange makes the request, and completes its record.
func (c *Client) exchange(ctx context.Context, wr *Write) (wire.Reply, error) {
	if wr.patchesSecret() {
		c.Caller.Secrets().AddJSON(wr.Body)
	}
	// A reply is in the form that a read would give.
	wr.Whole = wr.Whole || cache.IsUnstructured(wr.Object) && !c.Cluster.Cache.Watching(wr.Resource.Kind)
	if c.DryRun && !wr.Options.Probe {
		return c.advise(ctx, wr)
	}
	reply, err := c.Cluster.Cache.Write(ctx, wr.Write)
	c.conclude(wr, reply, err)
	return reply, err
}

// patchesSecret reports whether the write's body may have values that its object lacks.
func (wr *Write) patchesSecret() bool {
	return wr.Method == http.MethodPatch && wr.Kind.Group == "" && wr.Kind.Kind == "Secret"
}

// conclude fills in the result of a write, and takes the object's secrets out of its error.
func (c *Client) conclude(wr *Write, reply wire.Reply, err error) {
	record := &wr.Record
	if err != nil {
		var secrets redact.Values
		if secrets.Add(wr.Object); wr.patchesSecret() {
			secrets.AddJSON(wr.Body)
		}
		secrets.PublicKind(wr.Kind)
		secrets.PublicNames(wr.Key.Namespace, wr.Key.Name)
		secrets.Refusal(err)
		record.Result, record.Error = explain.Failed, err.Error()
		return
	}
	if wr.DeletesCollection() {
		record.Result = explain.Deleted
		if items, known := cache.DeletedItems(reply); known && len(items) == 0 {
			record.Result = explain.Unchanged
		}
		return
	}
	if reply.Status == nil && wr.ReturnsObject() {
		meta, _ := reply.Object.Meta() // decoding the reply reports any error
		record.ResourceVersion = meta.ResourceVersion
	}
	if _, now := c.Cluster.Cache.Peek(record.Effect.Kind, wr.Key); now != nil && now.ResourceVersion() == record.ResourceVersion {
		record.Effect.New = now
	}
	switch old := record.Effect.Old; {
	case wr.Method == http.MethodDelete:
		record.Result = explain.Deleted
	case reply.Code == http.StatusCreated && wr.Subresource == "":
		record.Result = explain.Created
	case old == nil || record.ResourceVersion == "":
		record.Result = explain.Sent
	case old.ResourceVersion() == record.ResourceVersion:
		record.Result = explain.Unchanged
	default:
		record.Result = explain.Changed
	}
}

// advise is exchange for a manager in a dry run: it reports what the write would change.
//
// The server works that out, with defaults and webhooks, if it may. An advisor
// that may only read, or a subresource that might ignore dryRun, has the request
// reported as it stands.
func (c *Client) advise(ctx context.Context, wr *Write) (reply wire.Reply, err error) {
	record := &wr.Record
	checked := wr.ReturnsObject() || slices.Contains([]string{"scale", "binding", "eviction"}, wr.Subresource)
	if checked {
		reply, err = c.Cluster.Cache.Write(ctx, wr.Write)
	}
	if !checked || LacksPermission(err) {
		checked, reply, err = false, wire.Reply{Status: new(metav1.Status)}, nil
	}
	if c.conclude(wr, reply, err); err != nil || wr.DeletesCollection() && record.Result == explain.Unchanged {
		return reply, err
	}

	if wr.Method != http.MethodDelete {
		before, after := c.beforeAndAfter(ctx, wr, reply)
		record.Diff = explain.Compare(record.Object, before, after, redact.Union(c.Caller.Secrets(), redact.FromContext(ctx)))
		switch {
		case before == nil && wr.Subresource == "":
			record.Result = explain.Created
		case len(record.Fields) == 0 && after != nil:
			record.Result = explain.Unchanged
			return reply, nil
		default:
			record.Result = explain.Changed
		}
	}
	var fields []string
	for _, f := range record.Fields {
		fields = append(fields, fmt.Sprintf("%s: %s → %s", f.Path, forTheLog(f.Before), cmp.Or(f.After, "unset")))
	}
	c.Caller.Logger().Info("Dry run: would have "+record.Result+" an object", "object", record.Object.String(), "subresource", wr.Subresource, "fields", strings.Join(fields, "; "), "checked", checked)
	return reply, nil
}

// forTheLog leaves out an old value that is text: another program may have copied it from a Secret that this one never reads.
func forTheLog(before string) string {
	if strings.ContainsAny(before, `"[`) {
		return "set"
	}
	return cmp.Or(before, "unset")
}

// LacksPermission reports whether err is RBAC's refusal, which admission words differently.
func LacksPermission(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot ")
}

// beforeAndAfter returns the object of a dry write as it is, and as it would be. Either may be unknown.
func (c *Client) beforeAndAfter(ctx context.Context, wr *Write, reply wire.Reply) (before, after patch.Object) {
	kind, like := wr.Resource.Kind, &unstructured.Unstructured{}
	if wr.Method != http.MethodPost && wr.ReturnsObject() {
		if obj, err := c.Cluster.Cache.Get(ctx, cache.Read{Kind: kind, Like: like, Live: !c.Cluster.Cache.Watching(kind)}, wr.Key); err == nil {
			before = obj.(*unstructured.Unstructured).Object
		}
	}
	if reply.Status == nil {
		if obj, err := c.Cluster.Cache.Decode(reply.Object, wr.Kind, like); err == nil {
			return before, obj.(*unstructured.Unstructured).Object
		}
	}
	var body patch.Object
	if utiljson.Unmarshal(wr.Body, &body) != nil { // a JSON patch
		return before, nil
	}
	return before, patch.Edit{After: body}.Apply(before)
}
