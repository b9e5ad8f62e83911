package redact

import (
	"fmt"
	"html"
	"net/url"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func valuesOf(texts ...string) *Values {
	v := &Values{}
	for _, text := range texts {
		v.Add(&corev1.Secret{Data: map[string][]byte{"key": []byte(text)}})
	}
	return v
}

func TestValuesAreMaskedInEverySpelling(t *testing.T) {
	const odd = "p@ss \"<word>\"\n"
	long := strings.Repeat("0123456789", 1000)
	for _, c := range []struct {
		values     []string
		text, want string
	}{
		{[]string{odd}, "a " + odd + "b", "a [redacted]b"},
		{[]string{odd}, "a " + strings.TrimSpace(odd) + ".", "a [redacted]."},
		{[]string{odd}, fmt.Sprintf("%q", odd), `"[redacted]"`},
		{[]string{odd}, fmt.Sprintf("%d", []byte(odd)), "[[redacted]]"},
		{[]string{"a<b>"}, `{"key":"a\u003cb\u003e"}`, `{"key":"[redacted]"}`},
		{[]string{odd}, (&url.URL{Scheme: "db", User: url.UserPassword("me", odd), Host: "h"}).String(), "db://me:[redacted]@h"},
		{[]string{odd}, url.Values{"key": {odd}}.Encode(), "key=[redacted]"},
		{[]string{"hunter2"}, "aHVudGVyMg== twice: hunter2", "[redacted] twice: [redacted]"},
		{[]string{"abcdef", "defghi"}, "<abcdefghi>", "<[redacted]>"},
		{[]string{"abab"}, "<ababab>", "<[redacted]>"},
		{[]string{"redact"}, "<redact>", "<[redacted]>"},
		{[]string{long}, "bad: " + long, "bad: [redacted]"},
		{[]string{long}, "cut: " + long[:200] + "…", "cut: [redacted]…"},
		{[]string{"x" + long}, "x" + long + " is bad", "[redacted] is bad"},
		{[]string{"0a1b2c3d4e5f6g7h8i9j"}, "cut: 0a1b2c3d4e5f6g7h8…", "cut: [redacted]…"},
		{[]string{odd}, fmt.Sprintf("%q", fmt.Sprintf("%+q", odd)), `"\"[redacted]\""`},
		{[]string{odd}, fmt.Sprintf("%#v", []byte(odd)), "[]byte{[redacted]}"},
		{[]string{odd}, fmt.Sprintf("is %x, %[1]X.", odd), "is [redacted], [redacted]."},
		{[]string{odd}, "<p>" + html.EscapeString(odd) + "</p>", "<p>[redacted]</p>"},
		{[]string{"it's me"}, "PASSWORD 'it''s me'", "PASSWORD '[redacted]'"},
		{[]string{"a/b😀"}, `"a\/b\ud83d\ude00"`, `"[redacted]"`},
		{[]string{"hunter2"}, "Basic dXNlcjpodW50ZXIy, dXNlcjE6aHVudGVyMg==", "Basic [redacted], [redacted]"},
		{[]string{"yes", "    "}, "yes it is", "yes it is"},
	} {
		v := valuesOf(c.values...)
		got := v.Text(c.text)
		if got != c.want {
			t.Errorf("Text(%.50q) = %.50q, want %q", c.text, got, c.want)
		}
		if again := v.Text(got); again != got {
			t.Errorf("a second pass turns %q into %q", got, again)
		}
	}
}

func TestOnlyTheStartOfALongValueIsHeld(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	if held := valuesOf(long, long).Size(); held > 2*longest {
		t.Errorf("holds %d bytes", held)
	}
}

func TestValuesAreFoundWhereverASecretHasThem(t *testing.T) {
	generic := func(kind string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind, "data": map[string]any{"a": "aHVudGVyMg==", "b": 7}}}
	}
	for name, c := range map[string]struct {
		add  func(*Values)
		want string
	}{
		"stringData":   {func(v *Values) { v.Add(&corev1.Secret{StringData: map[string]string{"a": "hunter2"}}) }, Mask},
		"unstructured": {func(v *Values) { v.Add(generic("Secret")) }, Mask},
		"merge patch":  {func(v *Values) { v.AddJSON([]byte(`{"stringData":{"a":"hunter2"}}`)) }, Mask},
		"not YAML":     {func(v *Values) { v.AddJSON([]byte("{\"stringData\":{\"a\":\"hunter2\",\"b\":\"\x7f\"}}")) }, Mask},
		"apply patch":  {func(v *Values) { v.AddJSON([]byte("data:\n  a: aHVudGVyMg==")) }, Mask},
		"JSON patch":   {func(v *Values) { v.AddJSON([]byte(`[{"op":"add","path":"/data/a","value":"aHVudGVyMg=="}]`)) }, Mask},
		"another kind": {func(v *Values) { v.Add(generic("ConfigMap")) }, "hunter2"},
		"nothing":      {func(v *Values) { v.Add(nil); v.Add((*corev1.Secret)(nil)); v.AddJSON([]byte("{")) }, "hunter2"},
	} {
		var v Values
		c.add(&v)
		if got := v.Text("hunter2"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestRefusalIsMaskedInPlace(t *testing.T) {
	err := apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "s", field.ErrorList{field.Invalid(field.NewPath("data"), "hunter2", "too weak")})
	valuesOf("hunter2").Refusal(fmt.Errorf("wrapped: %w", err))
	if all := err.Error() + err.ErrStatus.Details.Causes[0].Message; strings.Count(all, Mask) != 2 || !apierrors.IsInvalid(err) {
		t.Errorf("got %q", all)
	}
}
