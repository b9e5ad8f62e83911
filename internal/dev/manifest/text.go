package manifest

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	byteOrderMark = "\ufeff"
	noBreakSpace  = "\u00a0"
)

// decodeText returns data as UTF-8 with LF line ends.
func decodeText(file string, data []byte) (string, error) {
	if wide := wideEncoding(data); wide != nil {
		var err error
		if data, err = wide.NewDecoder().Bytes(data); err != nil {
			return "", fmt.Errorf("%s: %w; save the file as UTF-8", file, err)
		}
	}
	text := strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(data))
	number := 0
	for line := range strings.Lines(text) {
		number++
		// Guessing at a legacy encoding could store the wrong characters.
		if !utf8.ValidString(line) {
			return "", fmt.Errorf("%s:%d: this line is not valid UTF-8; save the file as UTF-8", file, number)
		}
	}
	return text, nil
}

// wideEncoding recognizes UTF-16 and UTF-32 as YAML does: by a byte order mark,
// or by the zero bytes of a first character that is ASCII.
func wideEncoding(data []byte) encoding.Encoding {
	switch {
	case len(data) >= 4 && data[0] == 0 && data[1] == 0:
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM)
	case len(data) >= 4 && data[2] == 0 && data[3] == 0:
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), len(data) >= 2 && data[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), len(data) >= 2 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	}
	return nil
}

// A document is the text between two YAML document markers.
type document struct {
	source
	text string
}

// splitDocuments cuts text at the markers "---" and "...", which YAML allows
// nowhere else at the start of a line.
func splitDocuments(file, text string) []document {
	var documents []document
	var body strings.Builder
	start, number, hasContent := 1, 0, false
	flush := func() {
		if hasContent {
			documents = append(documents, document{source{file: file, line: start}, body.String()})
		}
		body.Reset()
		start, hasContent = number, false
	}
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimLeft(line, byteOrderMark) // files that were joined have several
		if isMarker(line) {
			flush()
			line = "   " + line[len("---"):]
		}
		if !hasContent {
			if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' || strings.HasPrefix(line, "%YAML") {
				start = number + 1
				continue
			}
		}
		hasContent = true
		body.WriteString(line)
	}
	flush()
	return documents
}

func isMarker(line string) bool {
	if !strings.HasPrefix(line, "---") && !strings.HasPrefix(line, "...") {
		return false
	}
	return len(line) == 3 || strings.ContainsRune(" \t\n", rune(line[3]))
}

// errorOnLine returns an error for a line of the document, counted from 1.
func (d document) errorOnLine(line int, format string, args ...any) error {
	return source{file: d.file, line: d.line + line - 1}.errorAt("", format, args...)
}
