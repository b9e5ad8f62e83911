package check

import (
	"regexp"
	"strings"
)

// A vocabulary is a set of words, a word being a series of letters and digits.
type vocabulary map[string]bool

var (
	// A UUID is one word, since its short parts could each turn up again by chance.
	wordPattern = regexp.MustCompile(`[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[\pL\pN]+`)
	starSeries  = regexp.MustCompile(`\*(?:[-_+=]+\*)+`)
)

func wordsOf(text string) []string { return wordPattern.FindAllString(text, -1) }

func (v vocabulary) learn(texts ...string) {
	for _, text := range texts {
		for _, word := range wordsOf(text) {
			v[word] = true
		}
	}
}

// shared returns the words that are in both.
func (v vocabulary) shared(other vocabulary) vocabulary {
	both := vocabulary{}
	for word := range v {
		if other[word] {
			both[word] = true
		}
	}
	return both
}

// unknownWords returns the words of text that are not in v.
func (v vocabulary) unknownWords(text string) (words []string) {
	for _, word := range wordsOf(text) {
		if !v[word] {
			words = append(words, word)
		}
	}
	return words
}

// mask puts a star for each word, or series of words, that is not in v.
func (v vocabulary) mask(text string) string {
	masked := wordPattern.ReplaceAllStringFunc(text, func(word string) string {
		if v[word] {
			return word
		}
		return "*"
	})
	if !strings.Contains(masked, "*") {
		return masked
	}
	return starSeries.ReplaceAllString(masked, "*")
}
