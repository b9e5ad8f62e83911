package redact

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"
)

func TestPartsOfAStructuredValueAreMasked(t *testing.T) {
	const text = "swordfish: cannot connect to the database in namespace shop as postgres; sslmode is require"
	for _, value := range []string{
		"postgres://postgres:swordfish@database/shop?sslmode=require",
		"postgres://database/shop?password=swordfish&sslmode=require",
		"mysql://postgres:%73wordfish@database/shop",
		"postgres:swordfish@tcp(database:3306)/shop",
		"postgres:swordfish",
		"host=database user=postgres password=swordfish sslmode=require",
		"Server=database;User Id=postgres;Pwd=swordfish;",
		"export DB_PASSWORD='swordfish'\nexport DB_USER=postgres\n",
		"[default]\naws_secret_access_key = swordfish\nscope = namespace\n",
		"database:\n  user: postgres\n  password: \"swordfish\"\n  group_by: [namespace]\n",
		"token: |\n  swordfish\nuser: postgres\n",
		`{"engine":"postgres","password":"\u0073wordfish","auth_mode":"require"}`,
		`{"passwords":{"postgres":"swordfish"}}`,
		`{"databases":[{"url":"postgres:\/\/postgres:swordfish@database"}]}`,
		`{"auths":{"registry":{"username":"postgres","auth":"` + base64.StdEncoding.EncodeToString([]byte("postgres:swordfish")) + `"}}}`,
	} {
		if got, want := valuesOf(value).Text(text), strings.Replace(text, "swordfish", Mask, 1); got != want {
			t.Errorf("with %q:\n got %s\nwant %s", value, got, want)
		}
	}
}

func TestGeneratedWordsAreMaskedWhereverTheyAre(t *testing.T) {
	line := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("\x83\xff\x01", 16)))
	for value, word := range map[string]string{
		"https://hooks.example.com/services/T0/x9Kq2LmN7p":                           "x9Kq2LmN7p",
		"https://x9Kq2LmN7p@git.example.com/repo":                                    "x9Kq2LmN7p",
		"<server><login>x9Kq2LmN7p</login></server>":                                 "x9Kq2LmN7p",
		`{"admin":"x9Kq2LmN7p"}`:                                                     "x9Kq2LmN7p",
		"-----BEGIN PRIVATE KEY-----\nAAAA\n" + line + "\n-----END PRIVATE KEY-----": line,
	} {
		if got := valuesOf(value).Text("bad " + word + "."); got != "bad [redacted]." {
			t.Errorf("with %q: got %s", value, got)
		}
	}
}

// The oracle is net/url: whatever it quotes of a password must go.
func TestNoErrorOfTheURLParserShowsAPassword(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringMatching(`[Z-Z][V-Z]{3,9}([/?#@:% "\\[^][V-Z]{4,9}){0,3}`).Draw(t, "password")
		address := "postgres://app:" + password + "@db:port/shop"
		value := fmt.Sprintf(rapid.SampledFrom([]string{"%s", `{"url":%q}`, "URL=%s\n"}).Draw(t, "format"), address)
		if _, err := url.Parse(address); err != nil {
			if got := valuesOf(value).Text(err.Error()); strings.ContainsAny(strings.ReplaceAll(got, "URL", ""), "VWXYZ") {
				t.Fatalf("%v became %s", err, got)
			}
		}
	})
}

func TestWhatIsPublicIsSpared(t *testing.T) {
	v := valuesOf("postgres", "rabbitmq", "gold", "shop!", "Hunter2")
	v.PublicKind(schema.GroupVersionKind{Group: "rabbitmq.com", Kind: "RabbitmqCluster"})
	v.PublicNames("shop", "postgres-config", "Hunter2")
	v.Public(&metav1.ObjectMeta{Labels: map[string]string{"example.com/tier": "gold"}})
	for text, want := range map[string]string{
		"shop/postgres-config was not found.":   "",
		"dial postgres-config.shop.svc":         "",
		"patch rabbitmqclusters.rabbitmq.com":   "",
		"example.com/tier=gold":                 "",
		"amqp://rabbitmq:rabbitmq@shop":         "amqp://rabbitmq:[redacted]@shop",
		"postgres cannot use postgres-configs":  "[redacted] cannot use [redacted]-configs",
		"shop! is no name, and nor is Hunter2.": "[redacted] is no name, and nor is [redacted].",
	} {
		if got := v.Text(text); got != want && (want != "" || got != text) {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func numbered(i int) *corev1.Secret {
	return &corev1.Secret{StringData: map[string]string{"password": fmt.Sprintf("pw-%08d", i)}}
}

func TestRecentValuesAreBoundedAndAListLeavesThoseReadByName(t *testing.T) {
	const count = 50_000
	var recent Recent
	recent.Add(&corev1.Secret{StringData: map[string]string{"password": "read-at-start"}}, false)
	for i := range count {
		recent.Add(numbered(i), true)
	}
	got := recent.NewValues().Text(fmt.Sprintf("read-at-start pw-%08d pw-%08d", 0, count-1))
	size := 0
	for _, set := range recent.sets() {
		size += set.Size()
	}
	if want := "[redacted] pw-00000000 [redacted]"; got != want || size > 4*generationSize {
		t.Errorf("got %q and %d bytes, want %q", got, size, want)
	}
}

func TestMaskingAMessageTakesNoMoreWorkForMoreSecrets(t *testing.T) {
	allocations := func(secrets int) float64 {
		var v Values
		for i := range secrets {
			v.Add(numbered(i))
		}
		return testing.AllocsPerRun(10, func() {
			secrets++
			v.Add(numbered(secrets))
			v.Text(`rotated the password "pw-00000001" of Secret shop/login`)
		})
	}
	if few, many := allocations(100), allocations(1000); many > few*1.2 {
		t.Errorf("reading one more Secret and masking a message takes %v allocations after 100 Secrets, and %v after 1,000", few, many)
	}
}

func FuzzAValueNeverShows(f *testing.F) {
	f.Add("p@ss \"<word>\"", "a \\u00", "%4 &lt; ''")
	f.Add(`{"token":"\`, "0x1, 12 ", "=://:@")
	f.Fuzz(func(t *testing.T, value, before, after string) {
		got := valuesOf(value).Text(URLs(before) + value + after)
		if len(value) > len("false") && !strings.ContainsAny(value, Mask) && strings.Contains(got, value) {
			t.Errorf("%q shows in %q", value, got)
		}
	})
}
