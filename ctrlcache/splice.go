package ctrlcache

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// splice returns the JSON object served, with the top-level fields that differ between before and
// after as they are in after.
//
// A Go type need not write what it read: omitempty drops an empty list, or a false whose default is
// true. So what a transform leaves alone is kept in the server's words.
func splice(served, before, after []byte) ([]byte, error) {
	lenient := json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var fields, old, current map[string]jsontext.Value
	err := errors.Join(json.Unmarshal(served, &fields, lenient), json.Unmarshal(before, &old, lenient), json.Unmarshal(after, &current, lenient))
	if err != nil || fields == nil {
		return after, err
	}
	for name := range old {
		if current[name] == nil {
			delete(fields, name)
		}
	}
	for name, value := range current {
		if !bytes.Equal(value, old[name]) {
			fields[name] = value
		}
	}
	return json.Marshal(fields, lenient, json.Deterministic(true))
}
