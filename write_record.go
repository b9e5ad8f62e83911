package settle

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
func (w writer) describe(wr *write) explain.Written {
	kind := wr.Resource.Kind
	record := explain.Written{
		Write:        explain.Write{Verb: strings.ToLower(wr.call), Object: explain.RefTo(kind, wr.Key), Subresource: wr.Subresource, DryRun: wr.DryRun},
		Effect:       cache.Change{Cache: w.m.cache, Kind: kind},
		Child:        w.pass != nil && slices.Contains(w.pass.runner.owns, kind),
		GenerateName: wr.obj.GetGenerateName(),
	}
	record.Effect.Store, record.Effect.Old = w.m.cache.Peek(kind, wr.Key)
	return record
}

// exchange makes the request, and records it for the pass.
func (w writer) exchange(ctx context.Context, wr *write, record *explain.Written) (wire.Reply, error) {
	var trace *explain.Trace
	if w.pass != nil {
		trace = w.pass.trace
	}
	trace.Writing(record.Object)
	defer func() { trace.Wrote(*record) }()
	if w.m.opts.DryRun {
		return w.advise(ctx, wr, record)
	}
	reply, err := w.m.cache.Write(ctx, wr.Write)
	w.conclude(wr, record, reply, err)
	return reply, err
}

// conclude fills in the result of a write, and takes the object's secrets out of its error.
func (w writer) conclude(wr *write, record *explain.Written, reply wire.Reply, err error) {
	if err != nil {
		var secrets redact.Values
		if secrets.Add(wr.obj); wr.kind.Group == "" && wr.kind.Kind == "Secret" {
			secrets.AddJSON(wr.Body)
		}
		secrets.Refusal(err)
		record.Result, record.Error = explain.Failed, err.Error()
		return
	}
	if reply.Status == nil && wr.ReturnsObject() {
		meta, _ := reply.Object.Meta() // decoding the reply reports any error
		record.ResourceVersion = meta.ResourceVersion
	}
	if _, now := w.m.cache.Peek(record.Effect.Kind, wr.Key); now != nil && now.ResourceVersion() == record.ResourceVersion {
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
func (w writer) advise(ctx context.Context, wr *write, record *explain.Written) (reply wire.Reply, err error) {
	checked := wr.ReturnsObject() || slices.Contains([]string{"scale", "binding", "eviction"}, wr.Subresource)
	if checked {
		reply, err = w.m.cache.Write(ctx, wr.Write)
	}
	if !checked || apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot ") { // RBAC's wording, not admission's
		checked, reply, err = false, wire.Reply{Status: new(metav1.Status)}, nil
	}
	if w.conclude(wr, record, reply, err); err != nil {
		return reply, err
	}

	var secrets redact.Values
	hidden, log := &secrets, w.m.opts.Logger
	if w.pass != nil {
		hidden, log = w.pass.secrets, w.pass.Logger()
	}
	if wr.Method != http.MethodDelete {
		before, after := w.beforeAndAfter(ctx, wr, reply)
		record.Diff = explain.Compare(record.Object, before, after, hidden)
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
		fields = append(fields, fmt.Sprintf("%s: %s → %s", f.Path, cmp.Or(f.Before, "unset"), cmp.Or(f.After, "unset")))
	}
	log.Info("Dry run: would have "+record.Result+" an object", "object", record.Object.String(), "subresource", wr.Subresource, "fields", strings.Join(fields, "; "), "checked", checked)
	return reply, nil
}

// beforeAndAfter returns the object of a dry write as it is, and as it would be. Either may be unknown.
func (w writer) beforeAndAfter(ctx context.Context, wr *write, reply wire.Reply) (before, after patch.Object) {
	kind, like := wr.Resource.Kind, &unstructured.Unstructured{}
	if wr.Method != http.MethodPost && wr.ReturnsObject() {
		if obj, err := w.m.cache.Get(ctx, cache.Read{Kind: kind, Like: like, Live: !w.m.cache.Watching(kind)}, wr.Key); err == nil {
			before = obj.(*unstructured.Unstructured).Object
		}
	}
	if reply.Status == nil {
		if obj, err := w.m.cache.Decode(reply.Object, wr.kind, like); err == nil {
			return before, obj.(*unstructured.Unstructured).Object
		}
	}
	var body patch.Object
	if utiljson.Unmarshal(wr.Body, &body) != nil { // a JSON patch
		return before, nil
	}
	return before, patch.Rebase(nil, body, before)
}
