package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/settle-k8s/settle/internal/cluster/cache"
)

const (
	// longestSilence is more than a working watch goes without contact, since each is renewed within a minute.
	longestSilence = time.Minute
	maxStaleKinds  = 3
)

// Staleness says why what is cached of these kinds may be out of date, or returns "" if it is
// not. A kind that has never been read, or is not installed, is not stale: nothing that is shown comes from it.
func Staleness(kinds []cache.KindStats, now time.Time) string {
	var names []string
	var since time.Time
	var cause error
	for _, s := range kinds {
		if s.LastContact.IsZero() || meta.IsNoMatchError(s.Failure) || s.Failure == nil && now.Sub(s.LastContact) <= longestSilence {
			continue
		}
		if since.IsZero() || s.LastContact.Before(since) {
			since = s.LastContact
		}
		names, cause = append(names, s.Kind.Kind), cmp.Or(cause, s.Failure)
	}
	if len(names) == 0 {
		return ""
	}
	if more := len(names) - maxStaleKinds; more > 1 {
		names = append(names[:maxStaleKinds], fmt.Sprintf("and %d more kinds", more))
	}
	why := "it may be frozen or cut off"
	if cause != nil {
		why = cause.Error()
	}
	return fmt.Sprintf("The API server has said nothing about %s for %v: %s", strings.Join(names, ", "), now.Sub(since).Round(time.Second), why)
}

// DependsOn reports whether s shows objects of kind, or a state that follows from them.
func (s *Story) DependsOn(kind schema.GroupVersionKind) bool {
	is := func(r Ref) bool { return r.Group == kind.Group && r.Kind == kind.Kind }
	return is(s.Object.Object) || slices.ContainsFunc(s.Children, is) || slices.ContainsFunc(s.Dependencies, func(d Dependency) bool { return is(d.Object) })
}
