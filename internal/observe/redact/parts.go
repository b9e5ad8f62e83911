package redact

import (
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// pemLine is the length of a line of base64 in a key.
const pemLine = 64

// parts calls add with value, and with each part of it that is a secret by itself: the
// password of a URL, a setting with a name such as "token", and a word that looks generated.
// Plain words are left out, or a configuration file would mask ordinary messages.
func parts(value string, depth int, add func(string)) {
	add(value)
	value = strings.TrimSpace(value)
	add(value)
	if depth > 0 {
		innerParts(value, depth, add)
	}
}

func innerParts(text string, depth int, add func(string)) {
	if len(text) <= shortest || !isText(text) {
		return
	}
	var document any
	if decoder := json.NewDecoder(strings.NewReader(text)); text[0] == '{' || text[0] == '[' {
		if decoder.UseNumber(); decoder.Decode(&document) == nil && decoder.InputOffset() == int64(len(text)) {
			jsonParts("", document, depth, add)
			return
		}
	}
	inCertificate := false
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "-----") {
			inCertificate = line == "-----BEGIN CERTIFICATE-----"
		} else if !inCertificate {
			loginParts(line, add)
			wordParts(line, depth, add)
		}
	}
	settingParts(text, add)
}

func jsonParts(name string, value any, depth int, add func(string)) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			if _, nested := field.(map[string]any); !nested && isCredential(name) && !describesCredential(key) {
				key = name // as in {"passwords": {"alice": …}}
			}
			jsonParts(key, field, depth, add)
		}
	case []any:
		for _, item := range value {
			jsonParts(name, item, depth, add)
		}
	case json.Number:
		jsonParts(name, value.String(), depth, add)
	case string:
		if isCredential(name) {
			add(value)
		}
		if depth > 1 {
			innerParts(value, depth-1, add)
		}
	}
}

// loginParts finds the password in scheme://user:password@host, user:password@host or
// user:password. It does not parse them, since those that do not parse end up in errors.
func loginParts(line string, add func(string)) {
	if !strings.Contains(line, "://") {
		if at := strings.LastIndexByte(line, '@'); at >= 0 {
			line = line[:at]
		}
		if _, password, _ := strings.Cut(line, ":"); !strings.ContainsAny(line, " \t") && !all(password, isDigit) { // or it is a port
			passwordParts(password, add)
		}
		return
	}
	for _, rest := range strings.Split(line, "://")[1:] {
		// An @ may be in the password, or in what follows the host.
		for _, at := range []int{strings.IndexByte(rest, '@'), strings.LastIndexByte(rest, '@')} {
			user, password, _ := strings.Cut(rest[:max(at, 0)], ":")
			if passwordParts(password, add); looksGenerated(user) { // a token
				add(user)
			}
		}
	}
}

// passwordParts adds a password, and the pieces of it that a URL parser may quote.
func passwordParts(password string, add func(string)) {
	add(password)
	if plain, err := url.PathUnescape(password); err == nil {
		add(plain)
	} else if bad, ok := errors.AsType[url.EscapeError](err); ok {
		add(strconv.Quote(string(bad)))
	}
	for piece := range strings.FieldsFuncSeq(password, func(r rune) bool { return strings.ContainsRune("/?#@:", r) }) {
		add(piece)
	}
}

// wordParts finds the words that look generated, and the parts of any text that one has in base64.
func wordParts(line string, depth int, add func(string)) {
	for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(" \t\"'`<>,;&=:@", r) }) {
		if authority, inURL := strings.CutPrefix(word, "//"); inURL {
			_, word, _ = strings.Cut(authority, "/") // a host is no credential
		}
		if !looksGenerated(word) {
			continue
		}
		add(word)
		encoded := all(word, isBase64)
		if encoded && depth > 1 && isText(strings.ToValidUTF8(fromBase64(word[:min(len(word), pemLine)]), "")) {
			if decoded := fromBase64(word); isText(decoded) {
				parts(decoded, depth-1, add)
			}
		}
		if encoded && len(word) >= pemLine && word == strings.TrimRight(line, "=") {
			continue // its slashes are digits
		}
		for segment := range strings.SplitSeq(word, "/") {
			if looksGenerated(segment) {
				add(segment)
			}
		}
	}
}

// looksGenerated reports whether word is long, and has a run that mixes letters with digits or is longer than words are.
func looksGenerated(word string) bool {
	const least, leastMixed, leastUnmixed = 8, 6, 20
	if len(word) < least {
		return false
	}
	for run := range runs(word, func(c byte) bool { return isLetter(c) || isDigit(c) }) {
		s := word[run.start:run.end]
		if len(s) >= leastUnmixed || len(s) >= leastMixed && !all(s, isLetter) && !all(s, isDigit) {
			return true
		}
	}
	return len(word) >= pemLine && all(word, isBase64)
}

// settingParts finds the credentials among name=value and name: value, as in YAML, INI
// and environment files, connection strings and queries.
func settingParts(text string, add func(string)) {
	for run := range runs(text, isWord) {
		rest := strings.TrimLeft(text[run.end:min(len(text), run.end+longest)], "\"' \t")
		if rest == "" || rest[0] != '=' && rest[0] != ':' || !isCredential(text[run.start:run.end]) {
			continue
		}
		rest = strings.TrimLeft(rest[1:], " \t")
		if header, block, _ := strings.Cut(rest, "\n"); header != "" && strings.Trim(header, "|>+-\r") == "" {
			rest = strings.TrimSpace(block)
		}
		line := strings.TrimSpace(upTo(rest, "\n"))
		if quoted, err := strconv.QuotedPrefix(line); err == nil {
			plain, _ := strconv.Unquote(quoted) // QuotedPrefix has checked it
			add(plain)
		} else if line != "" && (line[0] == '\'' || line[0] == '"') {
			add(upTo(line[1:], line[:1]))
		} else {
			add(line)
			add(upTo(line, ";"))
			add(upTo(line, " \t"))
			plain, _ := url.QueryUnescape(upTo(line, "&"))
			add(plain)
			add(upTo(line, " \t,;&}"))
		}
	}
}

// isCredential reports whether a setting of that name holds one.
func isCredential(name string) bool {
	name = strings.ToLower(name)
	has := func(word string) bool { return strings.Contains(name, word) }
	return slices.ContainsFunc([]string{"pass", "pwd", "secret", "token", "key", "credential", "auth", "signature"}, has) && !describesCredential(name) ||
		name == "pin" || name == "sig" || name == "pw"
}

// describesCredential reports whether name, such as token_uri, is that of a fact about a credential.
func describesCredential(name string) bool {
	ends := func(suffix string) bool { return strings.HasSuffix(strings.ToLower(name), suffix) }
	return slices.ContainsFunc([]string{"name", "user", "file", "path", "uri", "url", "type", "method", "mode", "source", "mechanism"}, ends)
}
