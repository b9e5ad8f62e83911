package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

const (
	byteOrderMark = "\ufeff"
	noBreakSpace  = "\u00a0"
)

// decodeText returns data as UTF-8 with LF line ends. data is UTF-8, unless a byte order mark says UTF-16.
func decodeText(file string, data []byte) (string, error) {
	text, _, err := transform.String(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), string(data))
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	// The text stops at the first invalid byte. Zero bytes are valid UTF-8, but come from a wider encoding.
	if valid, _, hasZero := strings.Cut(text, "\x00"); err != nil || hasZero {
		return "", source{file: file, line: 1 + strings.Count(valid, "\n")}.errorAt("", "this line is not UTF-8 text; save the file as UTF-8")
	}
	return text, nil
}

// A document is one of the YAML documents in a file.
type document struct {
	source
	text string
}

var (
	// fileStart matches what may start a file, and so any line of files that were concatenated.
	// kubectl's reader accepts neither a byte order mark there nor a %YAML directive.
	fileStart = regexp.MustCompile(`(?m)^(` + byteOrderMark + `|%YAML .*)+`)
	// documentHeader matches the blank lines, comments and markers above a document's content.
	documentHeader = regexp.MustCompile(`\A((---|\.\.\.)?[^\S\n]*(#.*)?\n)*`)
)

// splitDocuments returns the documents that have content, as kubectl splits them.
func splitDocuments(file, text string) ([]document, error) {
	text = fileStart.ReplaceAllString(text, "")
	if !strings.HasSuffix(text, "\n") {
		text += "\n" // the reader drops an unterminated last line that exactly fills its buffer
	}
	unread := strings.NewReader(text)
	buffered := bufio.NewReader(unread)
	reader := utilyaml.NewYAMLReader(buffered)
	var documents []document
	for line := 1; ; {
		body, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil { // it has no position, and quotes the line, which may hold a Secret's value
			read := text[:len(text)-unread.Len()-buffered.Buffered()]
			return nil, source{file: file, line: strings.Count(read, "\n")}.errorAt("", `only a comment may follow "---"; move the rest to the next line, or indent it if it is part of a value`)
		}
		header := documentHeader.Find(body)
		if len(header) < len(body) {
			documents = append(documents, document{source{file: file, line: line + bytes.Count(header, []byte("\n"))}, string(body[len(header):])})
		}
		line += bytes.Count(body, []byte("\n")) + 1 // the reader drops the "---" that ends a document
	}
}

// errorOnLine returns an error for a line of the document, counted from 1.
func (d document) errorOnLine(line int, format string, args ...any) error {
	return source{file: d.file, line: d.line + line - 1}.errorAt("", format, args...)
}
