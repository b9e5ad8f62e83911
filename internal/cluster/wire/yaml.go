package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"
)

// SafeAsYAML returns a body that means the same to a YAML parser, which is what reads
// an apply, as it does in JSON. A body that is not JSON is returned as it is.
func SafeAsYAML(body []byte) []byte {
	at := bytes.IndexFunc(body, upsetsYAML)
	if at < 0 || !json.Valid(body) {
		return body
	}
	safe := make([]byte, 0, len(body)+len(body)/8)
	for ; at >= 0; at = bytes.IndexFunc(body, upsetsYAML) { // in JSON, these can only be within strings
		r, size := utf8.DecodeRune(body[at:])
		safe, body = fmt.Appendf(append(safe, body[:at]...), `\u%04x`, r), body[at+size:]
	}
	return append(safe, body...)
}

// upsetsYAML reports whether JSON allows r unescaped, and YAML refuses it or takes it for a line break.
func upsetsYAML(r rune) bool {
	return r >= 0x7f && (r <= 0x9f || r == 0x2028 || r == 0x2029 || r == 0xfffe || r == 0xffff)
}
