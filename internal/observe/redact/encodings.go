package redact

import (
	"encoding/base64"
	"encoding/hex"
	"html"
	"iter"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A view is a text with one kind of escape undone.
type view struct {
	text   string
	origin []int // where in the escaped text each byte, and the end, came from
}

// An escape is one way to spell characters.
type escape struct {
	first byte
	// undo returns what the start of s stands for, and how long it is. That is zero if it is no escape.
	undo func(s string) (plain string, length int)
}

// unescaped yields a view of text for each kind of escape that it has.
func unescaped(text string) iter.Seq[view] {
	return func(yield func(view) bool) {
		for _, e := range [...]escape{{'\\', undoBackslash}, {'%', undoPercent}, {'+', undoPlus}, {'&', undoEntity}, {'\'', undoQuote}} {
			if strings.IndexByte(text, e.first) < 0 {
				continue
			}
			if v := e.viewOf(text); v.text != text && !yield(v) {
				return
			}
		}
	}
}

func (e escape) viewOf(text string) view {
	plain, origin := make([]byte, 0, len(text)), make([]int, 0, len(text)+1)
	for i := 0; i < len(text); {
		next, length := text[i:i+1], 1
		if text[i] == e.first {
			if undone, n := e.undo(text[i:]); n > 0 {
				next, length = undone, n
			}
		}
		for j := range len(next) {
			plain, origin = append(plain, next[j]), append(origin, i)
		}
		i += length
	}
	return view{string(plain), append(origin, len(text))}
}

// undoBackslash reads the escapes of Go, JSON and shells.
func undoBackslash(s string) (string, int) {
	const unit = len(`\u0000`)
	if len(s) >= 2*unit && s[1] == 'u' && s[unit:unit+2] == `\u` {
		high, _ := strconv.ParseUint(s[2:unit], 16, 16)
		low, _ := strconv.ParseUint(s[unit+2:2*unit], 16, 16)
		if r := utf16.DecodeRune(rune(high), rune(low)); r != utf8.RuneError {
			return string(r), 2 * unit
		}
	}
	switch r, multibyte, rest, err := strconv.UnquoteChar(s, '"'); {
	case err == nil && multibyte:
		return string(r), len(s) - len(rest)
	case err == nil:
		return string([]byte{byte(r)}), len(s) - len(rest)
	case len(s) > 1:
		return s[1:2], 2
	}
	return "", 0
}

func undoPercent(s string) (string, int) {
	if b, err := hex.DecodeString(s[1:min(3, len(s))]); err == nil && len(b) == 1 {
		return string(b), 3
	}
	return "", 0
}

func undoPlus(string) (string, int) { return " ", 1 }

func undoEntity(s string) (string, int) {
	entity := s[:strings.IndexByte(s[:min(len(s), len("&#x10FFFF;"))], ';')+1]
	if plain := html.UnescapeString(entity); plain != entity {
		return plain, len(entity)
	}
	return "", 0
}

// undoQuote reads the doubled quote of SQL and YAML.
func undoQuote(s string) (string, int) {
	if strings.HasPrefix(s, "''") {
		return "'", 2
	}
	return "", 0
}

// decodedRuns yields each run of text that may be base64, hex or a list of bytes, with
// each thing that it may stand for. A run may begin with characters that are not its own.
func decodedRuns(text string) iter.Seq2[span, string] {
	return func(yield func(span, string) bool) {
		for run := range runs(text, isBase64) {
			digits, padded := text[run.start:run.end], run
			for padded.end < len(text) && text[padded.end] == '=' {
				padded.end++
			}
			for skip := range min(4, len(digits)-shortest-1) {
				if !yield(padded, fromBase64(digits[skip:])) {
					return
				}
			}
		}
		for run := range runs(text, isHex) {
			for skip := range min(2, run.end-run.start-2*shortest+1) {
				decoded, _ := hex.DecodeString(text[run.start+skip : run.end]) // an odd digit is left out
				if !yield(run, string(decoded)) {
					return
				}
			}
		}
		for i := 0; i < len(text); i++ {
			decoded, length := byteList(text[i:])
			if len(decoded) >= shortest && !yield(span{i, i + length}, string(decoded)) {
				return
			}
			i += length
		}
	}
}

// runs yields each longest stretch of text whose bytes are all in a class.
func runs(text string, in func(byte) bool) iter.Seq[span] {
	return func(yield func(span) bool) {
		for i := 0; i < len(text); i++ {
			start := i
			for i < len(text) && in(text[i]) {
				i++
			}
			if i > start && !yield(span{start, i}) {
				return
			}
		}
	}
}

// fromBase64 decodes digits of either alphabet, as far as they go.
func fromBase64(digits string) string {
	digits = strings.ReplaceAll(strings.ReplaceAll(digits, "-", "+"), "_", "/")
	if len(digits)%4 == 1 {
		digits = digits[:len(digits)-1]
	}
	decoded, _ := base64.RawStdEncoding.DecodeString(digits)
	return string(decoded)
}

// byteList reads bytes from the start of s as fmt prints them: "104 105", or "0x68, 0x69".
func byteList(s string) (decoded []byte, length int) {
	for at := 0; at < len(s) && isDigit(s[at]); {
		end := at
		for end < len(s) && end-at < len("0xff") && (isHex(s[end]) || s[end] == 'x') {
			end++
		}
		b, err := strconv.ParseUint(s[at:end], 0, 8)
		if err != nil {
			break
		}
		decoded, length = append(decoded, byte(b)), end
		at = len(s) - len(strings.TrimPrefix(strings.TrimPrefix(s[end:], ","), " "))
	}
	return decoded, length
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isHex(c byte) bool    { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }
func isWord(c byte) bool   { return isDigit(c) || isLetter(c) || c == '-' || c == '_' }
func isBase64(c byte) bool { return isWord(c) || c == '+' || c == '/' }

func all(s string, in func(byte) bool) bool {
	for i := range len(s) {
		if !in(s[i]) {
			return false
		}
	}
	return true
}

func isText(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r == utf8.RuneError || unicode.IsControl(r) && !unicode.IsSpace(r) })
}

// upTo returns what s has before the first of chars.
func upTo(s, chars string) string {
	if at := strings.IndexAny(s, chars); at >= 0 {
		return s[:at]
	}
	return s
}
