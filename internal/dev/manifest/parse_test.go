package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	head      = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n" // four lines
	secretTop = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n"
)

func parse(t *testing.T, text string) []Object {
	t.Helper()
	objects, err := Parse("f.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func TestParseFormsOfTheSameObjects(t *testing.T) {
	const (
		a     = head + "data:\n  text: |\n    café\n    ---\n"
		b     = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n"
		plain = a + "---\n" + b
		aBody = `"metadata": {"name": "a"}, "data": {"text": "caf\u00e9\n---\n"}`
		bBody = `"metadata": {"name": "b"}`
		aJSON = "{\n\t\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\", " + aBody + "}"
		bJSON = `{"apiVersion": "v1", "kind": "ConfigMap", ` + bBody + "}"
	)
	encoded := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(plain)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	want := []map[string]any{
		{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"}, "data": map[string]any{"text": "café\n---\n"}},
		{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "b"}},
	}
	for name, text := range map[string]string{
		"plain":          plain,
		"comments":       "# top\n---\n# only a comment\n--- # next\n" + a + "---\n\n---\n" + b + "---\n",
		"directive":      "%YAML 1.2\n---\n" + a + "...\n%YAML 1.2\n---\n" + b + "...",
		"CRLF":           strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(plain, "\n", "\r"),
		"joined BOMs":    byteOrderMark + a + byteOrderMark + "---\n" + byteOrderMark + b,
		"UTF-16LE":       encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":       encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"UTF-8 with BOM": encoded(unicode.UTF8BOM),
		"long last line": a + "---\napiVersion: v1\nkind: ConfigMap\n" + fmt.Sprintf("%-4096s", "metadata: {name: b}"),
		"flow style":     a + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}",
		"merge key":      a + "---\n<<: {apiVersion: v1, kind: Other}\nkind: ConfigMap\nmetadata: {name: b}\n",
		"JSON stream":    aJSON + "\n" + bJSON,
		"JSON documents": "# top\n---\n" + aJSON + "\n---\n" + bJSON,
		"JSON array":     "[" + aJSON + "," + bJSON + "]",
		"List":           `{"apiVersion": "v1", "kind": "List", "items": [` + aJSON + "," + bJSON + "]}",
		"typed list":     `{"apiVersion": "v1", "kind": "ConfigMapList", "items": [{` + aBody + "},{" + bBody + "}]}",
		"an empty list":  plain + "---\napiVersion: v1\nkind: List\nitems: []\n",
	} {
		t.Run(name, func(t *testing.T) {
			var got []map[string]any
			for _, o := range parse(t, text) {
				got = append(got, o.Object)
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %v\nwant %v", got, want)
			}
		})
	}
}

func TestOtherEncodingsAreRefusedWithTheFix(t *testing.T) {
	for name, e := range map[string]encoding.Encoding{
		"UTF-16LE with no BOM": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16BE with no BOM": unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		"UTF-32LE":             utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
		"UTF-32BE":             utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
	} {
		data, err := e.NewEncoder().Bytes([]byte(head))
		if err != nil {
			t.Fatal(err)
		}
		const want = "f.yaml:1: this line is not UTF-8 text; save the file as UTF-8"
		if _, err := Parse("f.yaml", data); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
}

func TestJSONBelowASeparatorMayHaveEscapesThatYAMLLacks(t *testing.T) {
	got := parse(t, "---\n"+`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "\ud83d\ude00"}}`)[0].GetName()
	if got != "\U0001F600" {
		t.Errorf("got %q", got)
	}
}

func TestScalarsMeanWhatTheyDoToKubectl(t *testing.T) {
	got := parse(t, head+"spec: {flag: yes, mode: 0644, day: 2025-01-01, big: 9007199254740993}")[0].Object["spec"]
	want := map[string]any{"flag": true, "mode": int64(0o644), "day": "2025-01-01", "big": int64(9007199254740993)}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for name, test := range map[string]struct {
		text string
		line int
		want string
	}{
		"indentation":                {head + "data:\n    a: b\n    c: d\n  e: f\n  g: h\n", 8, "invalid YAML"},
		"tab":                        {head + "data:\n\ta: b\n", 6, "plain spaces"},
		"no-break space":             {head + "data:\n\u00a0\u00a0a: b\n", 6, "plain spaces"},
		"no-break space after a key": {head + "data:\n  a: b\n  c:\u00a0d\n  e: f\n", 7, "no-break spaces"},
		"Markdown fence":             {"```yaml\n" + head + "```\n", 1, "code fence"},
		"JSON comment":               {"{\n// the kind\n\"kind\": \"Pod\"}", 2, "remove the comment"},
		"no-break space on top":      {"apiVersion:\u00a0v1\nkind: Pod\n", 1, "no-break spaces"},
		"comment above JSON":         {"// a Pod\n{\n\"kind\": \"Pod\"}", 1, "remove the comment"},
		"open quote":                 {head + "data:\n  a: \"b\n  c: d\n  e: f\n", 6, "invalid YAML"},
		"unknown anchor":             {head + "data:\n  a: *b\n  c: d\n", 6, "unknown anchor"},
		"template":                   {head + "data:\n  a: {{ .Values.a }}\n", 6, "render it first"},
		"indented first line":        {"  apiVersion: v1\nkind: ConfigMap\n", 2, "outside the object"},
		"missing separator":          {head + head, 5, `"apiVersion" is set twice`},
		"legacy encoding":            {head + "data:\n  a: caf\xe9\n", 6, "UTF-8"},
		"text after a separator":     {head + "--- {pin: 31337}\n", 5, `only a comment may follow "---"`},
		"text after the end":         {head + "...\n" + head, 6, "outside the object"},
		"control character":          {head + "data:\n  é: éééééééé\n  a: \x1b\n  c: d\n", 7, "control characters"},
		"no colon":                   {head + "data:\n  a: b\n  c\n  e: f\n", 7, "expected ':'"},
		"no key":                     {head + "data:\n  null: 31337\n", 6, "a key must be a string"},
		"infinity":                   {head + "spec:\n  a: .inf\n", 6, "invalid YAML"},
		"after empty documents":      {"---\n\n---\n# comment\n---\nhello\n", 6, "not a Kubernetes object"},
		"no kind":                    {"# comment\napiVersion: v1\n", 2, "kind is missing"},
		"no name":                    {"apiVersion: v1\nkind: Pod\nmetadata:\n  generateName: a\n", 3, "metadata.name is missing"},
		"numeric namespace":          {head + "  namespace: 2025\n", 5, "put it in quotes"},
		"prose":                      {"hello\n", 1, "not a Kubernetes object"},
		"list item":                  {"kind: List\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: a}}\n- apiVersion: v1\n", 4, "kind is missing"},
		"kustomization":              {"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", 1, "kubectl kustomize"},
		"JSON comma":                 {"{\n\"a\": 1,\n\"b\": 2\n\"c\": 3\n}\n", 4, "invalid JSON"},
		"JSON cut short":             {"{\n\"a\": 1,\n", 2, "invalid JSON"},
		"second JSON value":          {`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}` + "\n\n{\n\"kind\": \"Pod\",\n\"apiVersion\": 1}", 5, "must be a string"},
		"Secret number":              {secretTop + "stringData:\n  a: b\n  pin: 31337\n", 7, "put it in quotes"},
		"Secret not base64":          {secretTop + "data:\n  pin: 31337!\n", 6, "not base64"},
		"Secret in braces":           {secretTop + "stringData:\n  pin: {{31337}}\n", 6, "invalid YAML"},
		"Secret with a star":         {secretTop + "stringData:\n  pin: *31337\n", 6, "unknown anchor"},
		"Secret with a tag":          {secretTop + "stringData:\n  pin: !!bool 31337\n", 6, "invalid YAML"},
	} {
		t.Run(name, func(t *testing.T) {
			// It follows another document, in a file saved on Windows.
			_, err := Parse("f.yaml", []byte(strings.ReplaceAll(head+"---\n"+test.text, "\n", "\r\n")))
			prefix := fmt.Sprintf("f.yaml:%d: ", 5+test.line)
			if err == nil || !strings.HasPrefix(err.Error(), prefix) || !strings.Contains(err.Error(), test.want) {
				t.Fatalf("got %v, want %s… %s", err, prefix, test.want)
			}
			if strings.Contains(err.Error(), "31337") {
				t.Errorf("the error shows a Secret's value: %v", err)
			}
		})
	}
}

func TestReadDirectories(t *testing.T) {
	named := func(name string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte(strings.Replace(head, "name: a", "name: "+name, 1))}
	}
	junk := &fstest.MapFile{Data: []byte("not a manifest")}
	files := fstest.MapFS{
		"a.yaml": named("a"), "b/c.YML": named("c"), "d.txt": named("d"), "empty.yaml": {},
		"README.md": junk, "kustomization.yaml": junk, ".git/x.json": junk, "._a.yaml": junk, "docs/x.md": junk,
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	for name, read := range map[string]func(first, second string) ([]Object, error){
		"Read":   func(a, b string) ([]Object, error) { return Read(filepath.Join(dir, a), filepath.Join(dir, b)) },
		"ReadFS": func(a, b string) ([]Object, error) { return ReadFS(files, a, b) },
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := read(".", "d.txt")
			var got []string
			for _, o := range objects {
				got = append(got, o.GetName())
			}
			if want := []string{"a", "c", "d"}; err != nil || !slices.Equal(got, want) {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
			for path, want := range map[string]string{"docs": "docs holds no objects", "README.md": "README.md:1: ", "typo": "typo"} {
				if _, err := read("a.yaml", path); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%s: got %v, want an error with %q", path, err, want)
				}
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(head + "---\nkind: List\nitems: [&a {a: b}, *a]\n"))
	f.Add([]byte(`{"kind": "List", "items": [{"a": 1}]} [`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Parse("f.yaml", data); err != nil && !strings.HasPrefix(err.Error(), "f.yaml:") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
