package build

import (
	"reflect"
	"strings"
	"testing"
	"text/template"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func TestAnyTextStaysText(t *testing.T) {
	piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"{", "{{", "}}", "{{- end }}", "<no value>", "\n---\n", `\`, `"`, "No", "null", "1e3", ": ", " #", "a"}))
	text := rapid.Map(rapid.SliceOfN(piece, 0, 4), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		key := "k" + string([]rune(text.Draw(t, "key") + strings.Repeat(" ", 20))[:20])
		want := fields{key: text.Draw(t, "value"), "list": []any{text.Draw(t, "item"), fields{key: []any{[]any{key}, fields{}}}, nil, true, 0.5}}
		parsed, err := template.New("").Parse(string(writeTemplate([]document{{fields: want}})))
		if err != nil {
			t.Fatal(err)
		}
		var rendered strings.Builder
		var got fields
		if err := parsed.Execute(&rendered, nil); err != nil {
			t.Fatal(err)
		}
		if err := yaml.Unmarshal([]byte(strings.ReplaceAll(rendered.String(), "<no value>", "")), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v and %v from:\n%s", got, err, &rendered)
		}
	})
}
