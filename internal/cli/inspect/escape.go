package inspect

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// escape spells out, as Go would, whatever could move the cursor, colour or
// reorder text, or start a line: all but letters, marks, numbers, punctuation,
// symbols and spaces.
func escape(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

// WriteJSON writes the answer indented. It decodes to the same values, but is as
// safe for a terminal as the text: JSON itself lets C1 controls and bidi overrides through.
func (r Reply[T]) WriteJSON(w io.Writer) error {
	var indented, safe bytes.Buffer
	if err := json.Indent(&indented, bytes.TrimSpace(r.raw), "", "  "); err != nil {
		return err
	}
	for _, c := range indented.String() + "\n" {
		if c == '\n' || unicode.IsGraphic(c) {
			safe.WriteRune(c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := safe.WriteTo(w)
	return err
}
