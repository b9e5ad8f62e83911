package inspect

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"

	"sigs.k8s.io/randfill"

	"github.com/settle-k8s/settle/internal/observe/explain"
)

const (
	hostile = "a\x1b[2J\u009b\r\n\t\u202e\u2066\u2028\U000e0041%s é"
	escaped = `a\x1b[2J\u009b\r\n\t\u202e\u2066\u2028\U000e0041%s é`
)

// infested returns a T whose every string is hostile.
func infested[T any]() (value T) {
	randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1).Funcs(
		func(s *string, _ randfill.Continue) { *s = hostile },
		func(s *explain.Why, _ randfill.Continue) { *s = hostile },
		func(s *explain.Problem, _ randfill.Continue) { *s = hostile },
		func(at *time.Time, _ randfill.Continue) { *at = time.Unix(1, 0).UTC() },
	).Fill(&value)
	return value
}

func checkHarmless(t *testing.T, output string) {
	t.Helper()
	if strings.ContainsFunc(output, func(r rune) bool {
		return r != '\n' && r != 'é' && r != '→' && (r > unicode.MaxASCII || unicode.IsControl(r))
	}) {
		t.Errorf("this could control a terminal: %q", output)
	}
}

func serve(t *testing.T, code int, body string) *Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	client, err := NewClient(server.URL+"/#/objects", Credentials{})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func encode[T any](t *testing.T, value T) string {
	t.Helper()
	body, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestHostileTextIsEscaped(t *testing.T) {
	_, refusal := serve(t, http.StatusNotFound, encode(t, infested[explain.Failure]())).Stories(t.Context(), "a", "b", "c")
	for _, output := range []string{Stories(infested[[]explain.Story](), 1), Status(infested[explain.Overview]()), refusal.Error()} {
		checkHarmless(t, output)
		if whole := strings.Count(output, escaped); whole == 0 || whole != strings.Count(output, "[2J") {
			t.Errorf("not every text is shown whole in:\n%s", output)
		}
	}
}

func TestJSONIsHarmlessAndLosesNothing(t *testing.T) {
	want := infested[[]explain.Story]()
	body := strings.Replace(encode(t, want), "{", `{"fromANewerOperator":1,`, 1)
	reply, err := serve(t, http.StatusOK, body).Stories(t.Context(), "a", "b", "c")
	if err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	if err := reply.WriteJSON(&output); err != nil {
		t.Fatal(err)
	}
	checkHarmless(t, output.String())
	var got []explain.Story
	if err := json.Unmarshal([]byte(output.String()), &got); err != nil || !reflect.DeepEqual(got, want) || !strings.Contains(output.String(), "fromANewerOperator") {
		t.Errorf("got %v and %s, want %s", err, &output, body)
	}
}

func TestAWrongServerIsToldApart(t *testing.T) {
	for _, test := range []struct {
		code       int
		body, want string
	}{
		{http.StatusNotFound, "404 page not found", "not that of its metrics"},
		{http.StatusOK, "<html>", "is not a debug server"},
		{http.StatusOK, "{}", "is not a debug server"},
		{http.StatusFound, "", "302 Found"},
		{http.StatusForbidden, "unknown Host", "only to localhost"},
	} {
		if _, err := serve(t, test.code, test.body).Overview(t.Context()); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%d %s: got %v, want %q", test.code, test.body, err, test.want)
		}
	}
}

func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		":9": "127.0.0.1:9", "[::1]:9": "[::1]:9", "http://localhost:9/": "localhost:9",
		"": "", "9": "", "localhost": "", "localhost:99999": "", "https://localhost:9": "localhost:9",
	} {
		if client, err := NewClient(address, Credentials{}); (err != nil) != (want == "") || err == nil && client.address != want {
			t.Errorf("%q: got %v and %v, want %q", address, client, err, want)
		}
	}
}

func TestATokenIsNeverSentWithoutTLS(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") }))
	defer server.Close()
	if _, err := NewClient(server.URL, Credentials{Token: "t"}); err == nil {
		t.Error("an http:// address is accepted")
	}
	client, err := NewClient(server.Listener.Addr().String(), Credentials{Token: "t"})
	if err == nil {
		_, err = client.Overview(t.Context())
	}
	if err == nil || !strings.Contains(err.Error(), "does not use TLS") {
		t.Errorf("got %v", err)
	}
}

func TestAStoryReadsWell(t *testing.T) {
	now := time.Unix(1000, 0)
	in := func(kind, name string) explain.Ref { return explain.Ref{Kind: kind, Namespace: "shop", Name: name} }
	retry := explain.Next{At: now.Add(20 * time.Second), Why: "as a retry"}
	story := explain.Story{
		Object:  explain.Object{Controller: "database", Object: in("Database", "db"), Condition: "Degraded", Reason: "Error"},
		Message: "no quota", Now: now, Next: retry, Children: []explain.Ref{in("Service", "db")}, MoreChildren: 2,
		Diagnoses: []explain.Diagnosis{{
			Problem: explain.FieldFight, Controller: "database", Object: in("Database", "db"), Since: now.Add(-time.Hour), Message: "They fight.", Fix: "Yield.",
		}},
		Ignored: []explain.Cause{{Why: explain.WhySelf, Object: in("Database", "db"), Event: "changed"}},
		Passes: []explain.Pass{{
			ID: 7, Started: now.Add(-10 * time.Second), Seconds: 0.0123, Outcome: "Degraded", Next: retry,
			Causes: []explain.Cause{{Why: explain.WhyRetry}, {
				Why: explain.WhyChild, Object: in("Service", "db"), Event: "changed", Managers: []string{"kubectl"},
				Diff: explain.Diff{Fields: []explain.Field{{Path: "a", After: "1"}, {Path: "b", Before: "2"}, {Path: "c", Before: "3", After: "4"}}, MoreFields: 5},
			}},
			Reads:  []explain.Dependency{{Verb: "get", Object: in("Secret", "db")}, {Verb: "list", Object: in("Pod", ""), Query: "app=db", Found: 3}},
			Writes: []explain.Write{{Verb: "ensure", Object: in("Service", "db"), Result: "failed", DryRun: true, Error: "no quota"}},
		}, {ID: 6}},
	}
	const want = `Database shop/db (controller database)
  State     Degraded (Error): no quota
  Runs next as a retry (in 20s)
  Children  Service shop/db
            and 2 more

! FieldFight: Database shop/db (controller database, for 60m)
  They fight.
  Fix: Yield.

Changes that woke nothing
  Database shop/db changed by an unknown writer

Pass 7, 10s ago, took 12ms
  Woken by  a retry
            its child Service shop/db changed by kubectl
              + a: 1
              - b: 2
              ~ c: 3 → 4
              and 5 more
  Read      get Secret shop/db: not found
            list Pod in shop app=db: 3 found
  Wrote     ensure Service shop/db: failed (dry run): no quota
  Outcome   Degraded
  Next      as a retry (in 30s)

To see all 2 passes on record, add --passes=2.
`
	if got := Stories([]explain.Story{story}, 1); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
