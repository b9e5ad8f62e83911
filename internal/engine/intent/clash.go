package intent

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxTrials bounds the dry runs of one search. Each clash takes about two for each doubling of the leftovers near it.
const maxTrials = 100

var (
	listIndex = regexp.MustCompile(`\[[^\]]*\]`)
	// unchangeable matches the server's words for a change that no leftover can be to blame for.
	unchangeable = regexp.MustCompile(`immutable|may not change|updates to .* are forbidden|can not be less than`)
)

// A Trial asks the server why it would refuse the change with edit, and returns no causes if it would not.
type Trial func(edit Edit) ([]metav1.StatusCause, error)

// ClearClashes looks for the leftovers that make the server refuse the change: defaults and
// others' additions that the intent does not set. causes are why it refuses it with edit.
//
// It returns edit with the fewest removals that it found to be enough. If there are
// none, it returns the causes that remain, and the edit must not be made.
func (c *Comparison) ClearClashes(edit Edit, causes []metav1.StatusCause, try Trial) (Edit, []metav1.StatusCause, error) {
	s := search{edit: Edit{}, try: try}
	maps.Copy(s.edit, edit)
	leftovers := c.leftovers()
	for len(causes) > 0 && !slices.ContainsFunc(causes, func(cause metav1.StatusCause) bool { return unchangeable.MatchString(cause.Message) }) {
		s.cause, s.count = causes[0], countLike(causes[0], causes)
		culprits := s.culprits(leftovers)
		if s.trials == maxTrials && s.err == nil {
			s.err = Invalid("too many fields that others have set clash with it; remove them by hand: %s: %s", s.cause.Field, s.cause.Message)
		}
		if len(culprits) == 0 || s.err != nil {
			break
		}
		for _, f := range culprits {
			s.edit[f] = nil
		}
		if causes, s.err = try(s.edit); s.err != nil {
			break
		}
	}
	return s.edit, causes, s.err
}

// leftovers returns the outermost fields that stay although the intent does not set them, defaults first.
func (c *Comparison) leftovers() []*Field {
	unwanted := map[*Field]bool{}
	for _, f := range c.Unwanted {
		unwanted[f] = true
	}
	var defaults, additions []*Field
	c.root.walk(func(f *Field) bool {
		switch {
		case unwanted[f], f.shadow, f.live == nil, f.parent != nil && isTie(f):
		case f.want != nil, f.peer, f.parent.parent == nil && !f.whole: // another controller would put its fields back
			return true
		case f.foreign:
			additions = append(additions, f)
		default:
			defaults = append(defaults, f)
		}
		return false
	})
	return append(defaults, additions...)
}

// A search finds the leftovers behind one cause at a time.
type search struct {
	edit   Edit
	try    Trial
	trials int
	err    error

	cause metav1.StatusCause
	count int // of causes like it
}

// culprits widens a circle around the cause's field until removing all in it cures the cause.
func (s *search) culprits(leftovers []*Field) []*Field {
	path := listIndex.ReplaceAllString(s.cause.Field, "")
	for around, tried := path, 0; ; around = around[:max(strings.LastIndexByte(around, '.'), 0)] {
		near := slices.DeleteFunc(slices.Clone(leftovers), func(f *Field) bool {
			_, edited := s.edit[f]
			return edited || !isWithin(f.path, around) && !isWithin(path, f.path) || isWithin(f.path, "metadata") && !isWithin(path, "metadata")
		})
		if len(near) > tried && s.cures(near) {
			return s.narrow(nil, near)
		}
		if tried = len(near); around == "" {
			return nil
		}
	}
}

// narrow returns a part of suspects that is enough to cure the cause beside removed, given that all of them are.
func (s *search) narrow(removed, suspects []*Field) []*Field {
	if len(suspects) == 1 {
		// Of what somebody added, keep as much as can stay. A list item is not cut into scalars.
		f := suspects[0]
		parts := slices.DeleteFunc(slices.Clone(f.parts), func(part *Field) bool {
			_, edited := s.edit[part]
			return edited || !part.foreign || f.name == "" && part.whole
		})
		if len(parts) > 0 && s.cures(slices.Concat(removed, parts)) {
			return s.narrow(removed, parts)
		}
		return suspects
	}
	first, second := suspects[:len(suspects)/2], suspects[len(suspects)/2:]
	switch {
	case s.cures(slices.Concat(removed, first)):
		return s.narrow(removed, first)
	case s.cures(slices.Concat(removed, second)):
		return s.narrow(removed, second)
	}
	first = s.narrow(slices.Concat(removed, second), first)
	return slices.Concat(first, s.narrow(slices.Concat(removed, first), second))
}

// cures reports whether the server has one cause fewer like the present one once fields are removed.
func (s *search) cures(fields []*Field) bool {
	if s.err != nil || s.trials == maxTrials {
		return false
	}
	edit := maps.Clone(s.edit)
	for _, f := range fields {
		edit[f] = nil
	}
	var causes []metav1.StatusCause
	causes, s.err = s.try(edit)
	s.trials++
	return s.err == nil && countLike(s.cause, causes) < s.count
}

// countLike ignores list indexes, which move as items are removed.
func countLike(like metav1.StatusCause, causes []metav1.StatusCause) (count int) {
	for _, cause := range causes {
		if cause.Type == like.Type && listIndex.ReplaceAllString(cause.Field, "") == listIndex.ReplaceAllString(like.Field, "") {
			count++
		}
	}
	return count
}
