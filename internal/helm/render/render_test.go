package render

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	values "helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/engine"
)

// chartWith returns a chart whose notes are template, since those can be any text.
func chartWith(t *testing.T, template string) *Chart {
	t.Helper()
	c, err := LoadFS(fstest.MapFS{
		"Chart.yaml":          {Data: []byte("{apiVersion: v2, name: c, version: 1.0.0}")},
		"values.yaml":         {Data: []byte(`{list: [1, a], map: {k: v}, num: 1000000, text: "{{ .Release.Name }}{", own: '{{ lookup "v1" "Secret" "a" "b" }}'}`)},
		"templates/NOTES.txt": {Data: []byte(template)},
	}, ".")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func input(given map[string]any) Input {
	return Input{Name: "r", KubeVersion: "v1.37.0", Values: given, Lookup: func(Query) (map[string]any, error) { return map[string]any{}, nil }}
}

func randomTemplate(r *rand.Rand, depth int) string {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	action := func(text string) string { return pick("{{", "{{- ", "{{ ") + text + pick("}}", " -}}", " }}") }
	var text strings.Builder
	for range r.IntN(5) {
		value := pick("$.Values.num", "$.Values.absent", "$.Values.map", "$.Capabilities.KubeVersion", "$x", "`a\nb`", `"}}"`, "1.50", "'a'",
			`(dict "a" 1).a`, `$.Values.list | toJson | quote`, `tpl $.Values.text $`, `$ | tpl $.Values.text`, `include "part" $`, `and 0 (fail "never")`,
			`printf "%3d %s" 1 (repeat 2 "ab")`, `$.Values.absent | default (seq 3)`, `$.Capabilities.APIVersions.Has "v1"`, `$.Values.map | toYaml | nindent 2`)
		switch kind := r.IntN(40); {
		case kind == 0:
			text.WriteString(action(`fail "here"`))
		case kind < 14:
			text.WriteString(pick(" ", "\n", "\n\n  ", "a", "{ ", " }", "- ", `{{/* a */}}`, "{{- /* a\nb */ -}}"))
		case kind < 28 || depth == 0:
			text.WriteString(action(pick(value, value, "$x = "+value, "$y := "+value, `template "part" $`)))
		case kind < 34:
			text.WriteString(action(pick("if ", "with ")+value) + randomTemplate(r, depth-1) + action(pick("else", "else", "end }}{{ if 0")) + randomTemplate(r, depth-1) + action("end"))
		default:
			text.WriteString(action("range "+pick("$i, $v := $.Values.list", "until 2", "$.Values.absent")) + randomTemplate(r, depth-1) +
				pick("", action("break"), action("continue"), action("else")) + randomTemplate(r, depth-1) + action("end"))
		}
	}
	return text.String()
}

func TestInstrumentingChangesNoOutputAndNoLine(t *testing.T) {
	version, _ := common.ParseKubeVersion("v1.37.0")
	rendered := 0
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		template := "{{ $x := 1 }}" + randomTemplate(r, 2) + "{{ define \"part\" -}}\n{ {{- .Chart.Name }}\n{{- end -}}\n" + randomTemplate(r, 2)
		c := chartWith(t, template)
		top, err := values.ToRenderValues(c.Source, nil, common.ReleaseOptions{Name: "r"}, &common.Capabilities{KubeVersion: *version})
		if err != nil {
			t.Fatal(err)
		}
		want, wantErr := engine.Render(c.Source, top)
		switch got, err := c.Render(t.Context(), input(nil)); {
		case wantErr != nil && fmt.Sprint(err) != tidy(wantErr).Error(), wantErr == nil && err != nil:
			t.Fatalf("%q fails with %v, and under Helm with %v", template, err, wantErr)
		case wantErr == nil && got.Notes != want["c/templates/NOTES.txt"]:
			t.Fatalf("%q gives %q, and under Helm %q", template, got.Notes, want)
		case wantErr == nil:
			rendered++
		}
	}
	if rendered < 150 {
		t.Errorf("only %d templates rendered", rendered)
	}
}

// The clock stands still, so that a slow machine meets the same limits.
func TestATemplateInAValueIsHeldToLimits(t *testing.T) { synctest.Test(t, testLimits) }

func testLimits(t *testing.T) {
	c := chartWith(t, `{{ define "peek" }}{{ lookup "v1" "Secret" "a" "b" }}{{ end }}{{ tpl .Values.own . }}{{ tpl .Values.text . }}`)
	const tooLarge = "at c/templates/NOTES.txt:1: the render is too large"
	for text, want := range map[string]string{
		`{{ range 100000 }}` + strings.Repeat("a", 1000) + `{{ end }}`:   tooLarge,
		`{{ $s := repeat 999999 "a" }}{{ range 999 }}{{ $s }}{{ end }}`:  tooLarge,
		`{{ $s := "\\" }}{{ range 60 }}{{ $s = toJson $s }}{{ end }}`:    tooLarge,
		`{{ $l := list 1 }}{{ range 60 }}{{ $l = list $l $l }}{{ end }}`: tooLarge,
		`{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`:  tooLarge,
		`{{ tpl .Values.text . }}`:                                       tooLarge,
		`{{ repeat 99999999999 "a" }}`:                                   tooLarge,
		`{{ until 99999999999 }}`:                                        tooLarge,
		`{{ seq 99999999999 }}`:                                          tooLarge,
		`{{ nindent 99999999999 "a" }}`:                                  tooLarge,
		`{{ randAlphaNum 99999999999 }}`:                                 tooLarge,
		`{{ $s := repeat 999999 "a" }}{{ replace "a" $s $s }}`:           tooLarge,
		`{{ printf (repeat 9999 "%999999[1]d") 1 }}`:                     tooLarge,
		`{{ uniq (until 99999) }}`:                                       tooLarge,
		`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ toYamlPretty $d }}`: "may not call set",
		`{{ settleLeave }}{{ lookup "v1" "Secret" "a" "b" }}`:            "may not call settleLeave",
		`{{ lookup "v1" "Secret" "a" "c" }}`:                             "may not call lookup",
		`{{ include "peek" . }}`:                                         "may not call lookup",
		`{{ tpl .Values.own . }}`:                                        "may not call lookup",
		`{{ env "HOME" }}`:                                               `"env" not defined`,
		`{{ expandenv "$HOME" }}`:                                        `"expandenv" not defined`,
		`{{ fail (printf "[%s]" (.Files.Get "../../render_test.go")) }}`: "[]",
	} {
		if _, err := c.Render(t.Context(), input(map[string]any{"text": text})); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %.300v, want %q", text, err, want)
		}
	}
	if _, err := c.Render(t.Context(), input(nil)); err != nil {
		t.Errorf("the chart's own default may look up: %v", err)
	}
}

func TestASlowRenderIsEnded(t *testing.T) {
	c := chartWith(t, `{{ range 100 }}{{ lookup "v1" "Secret" "a" "b" }}{{ end }}`)
	synctest.Test(t, func(t *testing.T) {
		in := input(nil)
		in.Lookup = func(Query) (map[string]any, error) {
			time.Sleep(time.Second)
			return nil, nil
		}
		if _, err := c.Render(t.Context(), in); !errors.Is(err, ErrTooSlow) {
			t.Errorf("got %v", err)
		}
	})
}

func TestDrawsCanBeReplayed(t *testing.T) {
	c, in := chartWith(t, `{{ randAlphaNum 9 }} {{ randInt 0 9999 }} {{ uuidv4 }} {{ now | date "05.000000" }} {{ (genCAWithKey "a" 1 (genPrivateKey "ed25519")).Cert }}`), input(nil)
	render := func() *Output {
		out, err := c.Render(t.Context(), in)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	first, second := render(), render()
	if in.Replay = first.Draws; render().Notes != first.Notes || second.Notes == first.Notes {
		t.Errorf("only a replay must give %s", first.Notes)
	}
}

func TestAChartThatCannotWorkIsRefused(t *testing.T) {
	const metadata = "apiVersion: v2\nname: c\nversion: 1.0.0\n"
	for want, files := range map[string][2]string{
		"fetches no schema":     {metadata, `{"$ref": "other.json"}`},
		"helm dependency build": {metadata + "dependencies: [{name: absent, version: 1.0.0}]", "{}"},
		"library chart":         {metadata + "type: library", "{}"},
	} {
		_, err := LoadFS(fstest.MapFS{"Chart.yaml": {Data: []byte(files[0])}, "values.schema.json": {Data: []byte(files[1])}}, ".")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
