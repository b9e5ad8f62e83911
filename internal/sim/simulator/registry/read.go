package registry

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/settle-k8s/settle/internal/sim/simulator/kinds"
)

// Get returns an object in the version of k.
func (r *Registry) Get(k *kinds.Kind, key types.NamespacedName) (kinds.Object, error) {
	stored := r.Stored(k, key)
	if stored == nil {
		return nil, apierrors.NewNotFound(k.Resource(), key.Name)
	}
	return k.View(stored)
}

// A Selection is what a list or watch is about. Only Kind is required.
type Selection struct {
	Kind      *kinds.Kind
	Namespace string
	Labels    labels.Selector
	Fields    fields.Selector
}

func (s Selection) byLabel() bool { return s.Labels != nil && !s.Labels.Empty() }
func (s Selection) byField() bool { return s.Fields != nil && !s.Fields.Empty() }

func (s Selection) fieldsOf(obj kinds.Object) fields.Set {
	set := s.Kind.Fields(obj)
	set["metadata.name"], set["metadata.namespace"] = obj.GetName(), obj.GetNamespace()
	return set
}

func (s Selection) validate() error {
	if !s.byField() {
		return nil
	}
	known := s.fieldsOf(s.Kind.New())
	for _, requirement := range s.Fields.Requirements() {
		if !known.Has(requirement.Field) {
			return apierrors.NewBadRequest("field label not supported: " + requirement.Field)
		}
	}
	return nil
}

// view returns a stored object as the client sees it, or nil if it is nil or not selected.
func (s Selection) view(stored kinds.Object) (kinds.Object, error) {
	if stored == nil || s.Namespace != "" && stored.GetNamespace() != s.Namespace || s.byLabel() && !s.Labels.Matches(labels.Set(stored.GetLabels())) {
		return nil, nil
	}
	obj, err := s.Kind.View(stored)
	if err != nil || s.byField() && !s.Fields.Matches(s.fieldsOf(obj)) {
		return nil, err
	}
	return obj, nil
}

// Paging holds the list options of the same names.
type Paging struct {
	ResourceVersion string
	Match           metav1.ResourceVersionMatch
	Limit           int64
	Continue        string
}

// A Page is part or all of a list.
type Page struct {
	metav1.ListMeta
	Items []kinds.Object
}

// A cursor is the content of a continue token.
type cursor struct {
	Revision uint64
	After    string
	Expires  time.Time
}

// List returns the selected objects. The pages of one list show one moment.
func (r *Registry) List(s Selection, p Paging) (Page, error) {
	if err := s.validate(); err != nil {
		return Page{}, err
	}
	objects, at, err := r.snapshotFor(s.Kind, p)
	if err != nil {
		return Page{}, err
	}
	page := Page{ListMeta: metav1.ListMeta{ResourceVersion: formatRevision(at.Revision)}}
	for _, stored := range objects {
		if position(KeyOf(stored)) <= at.After {
			continue
		}
		if obj, err := s.view(stored); err != nil {
			return Page{}, err
		} else if obj != nil {
			page.Items = append(page.Items, obj)
		}
	}
	if remaining := int64(len(page.Items)) - p.Limit; p.Limit > 0 && remaining > 0 && p.ResourceVersion != "0" {
		page.Items = page.Items[:p.Limit]
		at.After = position(KeyOf(page.Items[p.Limit-1]))
		token, err := json.Marshal(at)
		if err != nil {
			return Page{}, err
		}
		page.Continue = base64.RawURLEncoding.EncodeToString(token)
		if !s.byLabel() && !s.byField() {
			page.RemainingItemCount = &remaining
		}
	}
	return page, nil
}

// snapshotFor returns the stored objects, so that no lock is held while a webhook converts them.
func (r *Registry) snapshotFor(k *kinds.Kind, p Paging) ([]kinds.Object, cursor, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	t := r.tables[k.Storage.GroupResource()]
	at, err := r.cursorFor(p)
	if err != nil {
		return nil, at, err
	}
	if at.Revision < t.compacted || time.Now().After(at.Expires) {
		return nil, at, apierrors.NewResourceExpired("the resourceVersion or continue token is too old: start the list again")
	}
	return t.snapshot(at.Revision), at, nil
}

func (r *Registry) cursorFor(p Paging) (cursor, error) {
	at := cursor{Revision: r.revision, Expires: time.Now().Add(historyAge)}
	wanted, err := r.reached(p.ResourceVersion)
	switch {
	case err != nil:
		return at, err
	case p.Continue != "" && wanted != 0:
		return at, apierrors.NewBadRequest("specifying resource version is not allowed when using continue")
	case p.Continue != "":
		token, err := base64.RawURLEncoding.DecodeString(p.Continue)
		if err != nil || json.Unmarshal(token, &at) != nil {
			return at, apierrors.NewBadRequest("invalid continue token")
		}
	case wanted != 0 && (p.Match == metav1.ResourceVersionMatchExact || p.Match == "" && p.Limit > 0):
		at.Revision = wanted
	}
	return at, nil
}

// snapshot returns the table's objects as they were at a revision, in order.
func (t *table) snapshot(revision uint64) []kinds.Object {
	objects := make(map[string]kinds.Object, len(t.records))
	for key, rec := range t.records {
		objects[position(key)] = rec.object
	}
	for _, c := range slices.Backward(t.history) {
		if c.revision <= revision {
			break
		}
		objects[position(KeyOf(c.Object))] = c.previous
	}
	var sorted []kinds.Object
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		if objects[key] != nil {
			sorted = append(sorted, objects[key])
		}
	}
	return sorted
}

// CheckReached returns an error if resourceVersion is malformed or yet to come.
func (r *Registry) CheckReached(resourceVersion string) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	_, err := r.reached(resourceVersion)
	return err
}

func (r *Registry) reached(resourceVersion string) (uint64, error) {
	revision, err := parseRevision(resourceVersion)
	if err != nil || revision <= r.revision {
		return revision, err
	}
	tooLarge := apierrors.NewTimeoutError(fmt.Sprintf("Too large resource version: %d, current: %d", revision, r.revision), 1)
	tooLarge.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge, Message: "Too large resource version"}}
	return 0, tooLarge
}

func parseRevision(resourceVersion string) (uint64, error) {
	revision, err := strconv.ParseUint(cmp.Or(resourceVersion, "0"), 10, 64)
	if err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("invalid resource version %q", resourceVersion))
	}
	return revision, nil
}
