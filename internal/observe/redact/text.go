package redact

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// maxDepth is how many encodings or structures, one inside another, are looked through.
const maxDepth = 3

// A span is the bytes of a text from start up to end.
type span struct{ start, end int }

// A union masks the values of all its sets, and spares the names that any of them has.
type union []*Values

// Union returns a function like [Values.Text] for several sets together. Any may be nil.
func Union(sets ...*Values) func(string) string {
	var all union
	for _, v := range sets {
		for _, set := range v.union() {
			if !slices.Contains(all, set) {
				all = append(all, set)
			}
		}
	}
	return all.text
}

func (v *Values) union() union {
	if v == nil {
		return nil
	}
	return append(v.recent.sets(), v)
}

// Text masks each value in text, in any usual encoding. Masks that text has
// already stay as they are, so a message does not change by passing through again.
func (v *Values) Text(text string) string {
	if len(text) < shortest {
		return text
	}
	return v.union().text(text)
}

func (u union) empty() bool {
	return !slices.ContainsFunc(u, func(v *Values) bool { return !v.Empty() })
}

func (u union) text(text string) string {
	if u.empty() {
		return text
	}
	return mask(text, slices.DeleteFunc(u.find(text, maxDepth, map[string]int{}), func(s span) bool { return u.isPublic(text, s) }))
}

// find returns where text has values, under at most depth encodings. searched has
// the depth to which each view has been, since escapes give one view in several orders.
func (u union) find(text string, depth int, searched map[string]int) (found []span) {
	if len(text) < shortest {
		return nil
	}
	for _, v := range u {
		found = v.appendMatches(found, text)
	}
	if depth == 0 {
		return found
	}
	for view := range unescaped(text) {
		if searched[view.text] >= depth {
			continue
		}
		searched[view.text] = depth
		for _, s := range u.find(view.text, depth-1, searched) {
			found = append(found, span{view.origin[s.start], view.origin[s.end]})
		}
	}
	// The neighbours of a value's digits have some of its bits, so the whole run goes.
	for run, decoded := range decodedRuns(text) {
		deeper := 0
		if isText(decoded) {
			deeper = depth - 1
		}
		if len(u.find(decoded, deeper, map[string]int{})) > 0 {
			found = append(found, run)
		}
	}
	return found
}

func (v *Values) appendMatches(found []span, text string) []span {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.indexLocked()
	for i := range len(text) - shortest + 1 {
		if length := v.index.match(text[i:]); length > 0 {
			found = append(found, span{i, i + length})
		}
	}
	return found
}

// mask puts one Mask in place of each group of spans that overlap or touch.
func mask(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	for from := 0; ; {
		at := strings.Index(text[from:], Mask)
		if at < 0 {
			break
		}
		from += at + len(Mask)
		spans = append(spans, span{from - len(Mask), from})
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var masked strings.Builder
	done := 0
	for i, s := range spans {
		if i == 0 || s.start > done {
			masked.WriteString(text[done:s.start])
			masked.WriteString(Mask)
		}
		done = max(done, s.end)
	}
	masked.WriteString(text[done:])
	return masked.String()
}

// URLs masks the password of each URL in text, which may be from a Secret that no set knows.
func URLs(text string) string {
	var passwords []span
	for from := 0; ; {
		at := strings.Index(text[from:], "://")
		if at < 0 {
			return mask(text, passwords)
		}
		from += at + len("://")
		authority := upTo(text[from:], "/\"\n\t ")
		if colon, end := strings.IndexByte(authority, ':'), strings.LastIndexByte(authority, '@'); colon >= 0 && colon+1 < end {
			passwords = append(passwords, span{from + colon + 1, from + end})
		}
	}
}

// Refusal masks the values in place if err is the server's refusal, which may quote the request.
func (v *Values) Refusal(err error) {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return
	}
	status := &refusal.ErrStatus
	status.Message = v.Text(status.Message)
	if status.Details != nil {
		for i := range status.Details.Causes {
			status.Details.Causes[i].Message = v.Text(status.Details.Causes[i].Message)
		}
	}
}

// Error returns err, or if its message has a value, an error that wraps it and masks that.
func (v *Values) Error(err error) error {
	if err == nil {
		return nil
	}
	if message := v.Text(err.Error()); message != err.Error() {
		return maskedError{message, err}
	}
	return err
}

type maskedError struct {
	message string
	cause   error
}

func (e maskedError) Error() string { return e.message }
func (e maskedError) Unwrap() error { return e.cause }
