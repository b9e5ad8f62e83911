package wire

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// This file finds its way through JSON by quotes and brackets alone. Unlike a decoder it has no
// limit on nesting, so that an object too deep to decode can still be named.

var (
	errMetaJSON    = errors.New("malformed JSON")
	errMemberFound = errors.New("member found")
)

// jsonMember is one member of a JSON object.
type jsonMember struct {
	name  []byte // unquoted
	value []byte
	whole []byte // name, colon and value as written
}

// findJSONMember returns the value of the first member of that name, or null.
func findJSONMember(object []byte, name string) (value []byte, err error) {
	err = eachJSONMember(object, func(member jsonMember) error {
		if string(member.name) != name {
			return nil
		}
		value = member.value
		return errMemberFound
	})
	if errors.Is(err, errMemberFound) {
		return value, nil
	}
	return []byte("null"), err
}

func eachJSONMember(object []byte, visit func(jsonMember) error) error {
	return eachJSONItem(object, '{', '}', func(item []byte) ([]byte, error) {
		quoted, rest := cutJSONValue(item)
		name, err := unquoteJSON(quoted)
		if rest = trimJSONSpace(rest); err != nil || len(rest) == 0 || rest[0] != ':' {
			return nil, errMetaJSON
		}
		value, rest := cutJSONValue(trimJSONSpace(rest[1:]))
		if len(value) == 0 {
			return nil, errMetaJSON
		}
		return rest, visit(jsonMember{name: name, value: value, whole: item[:len(item)-len(rest)]})
	})
}

func eachJSONElement(array []byte, visit func([]byte) error) error {
	return eachJSONItem(array, '[', ']', func(item []byte) ([]byte, error) {
		value, rest := cutJSONValue(item)
		if len(value) == 0 {
			return nil, errMetaJSON
		}
		return rest, visit(value)
	})
}

// eachJSONItem lets consume take each item between the brackets. Null has no items.
func eachJSONItem(data []byte, opening, closing byte, consume func([]byte) (rest []byte, err error)) error {
	if data = trimJSONSpace(data); isJSONNull(data) {
		return nil
	}
	for before := opening; len(data) > 0 && data[0] == before; before = ',' {
		data = trimJSONSpace(data[1:])
		if before == opening && len(data) > 0 && data[0] == closing {
			return nil
		}
		rest, err := consume(data)
		if err != nil {
			return err
		}
		if data = trimJSONSpace(rest); len(data) > 0 && data[0] == closing {
			return nil
		}
	}
	return errMetaJSON
}

// cutJSONValue splits off the value that data starts with. It is empty if the value does not end.
func cutJSONValue(data []byte) (value, rest []byte) {
	size, _ := measureJSON(data)
	return data[:size], data[size:]
}

// measureJSON returns the size of the value that data starts with, or 0, and how deep it nests.
func measureJSON(data []byte) (size, deepest int) {
	if len(data) > 0 && data[0] != '"' && data[0] != '{' && data[0] != '[' {
		return max(0, bytes.IndexAny(data, ",]} \t\r\n")), 0
	}
	for i, depth := 0, 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth--
		}
		if depth == 0 && i < len(data) {
			return i + 1, deepest
		}
	}
	return 0, deepest
}

func trimJSONSpace(data []byte) []byte {
	for len(data) > 0 && (data[0] == ' ' || data[0] == '\n' || data[0] == '\t' || data[0] == '\r') {
		data = data[1:]
	}
	return data
}

func isJSONNull(value []byte) bool { return string(value) == "null" }

func jsonString(value []byte) (string, error) {
	if isJSONNull(value) {
		return "", nil
	}
	text, err := unquoteJSON(value)
	return string(text), err
}

func unquoteJSON(value []byte) ([]byte, error) {
	if len(value) < 2 || value[0] != '"' {
		return nil, errors.New("not a string")
	}
	if text := value[1 : len(value)-1]; bytes.IndexByte(text, '\\') < 0 && utf8.Valid(text) {
		return text, nil
	}
	text, err := jsontext.AppendUnquote(nil, value)
	if err != nil {
		return nil, errMetaJSON
	}
	return text, nil
}
