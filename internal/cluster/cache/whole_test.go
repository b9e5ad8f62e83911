package cache

import (
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

func TestOnlyAFieldThatTheGoTypeDropsCountsAsHidden(t *testing.T) {
	field := func(number protowire.Number, parts ...string) string {
		var value string
		for _, part := range parts {
			value += part
		}
		return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), value))
	}
	name, zero := field(1, "name"), field(2)
	for about, c := range map[string]struct {
		served, encodedAgain string
		want                 bool
	}{
		"the same version":             {field(1, name), field(1, name), true},
		"an older server":              {field(1, name) + field(1, name), field(1, name, zero) + field(1, name, zero) + zero, true},
		"a newer server":               {field(1, name) + zero, field(1, name), false},
		"a newer server, in a list":    {field(1, name) + field(1, name, zero), field(1, name) + field(1, name), false},
		"as many bytes, another field": {field(1, field(3)), field(1, zero), false},
		"a value that is respelt":      {field(1, "1000m"), field(1, "1"), false},
	} {
		if got := containsFields([]byte(c.encodedAgain), []byte(c.served)); got != c.want {
			t.Errorf("%s: every field is kept: got %v", about, got)
		}
	}
}
