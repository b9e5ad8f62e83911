package remote

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func kubeconfig(cluster, user string) []byte {
	return []byte(`{apiVersion: v1, kind: Config, current-context: x, contexts: [{name: x, context: {cluster: c, user: u}}],
		clusters: [{name: c, cluster: {` + cluster + `}}],
		users: [{name: u, user: {` + user + `}}, {name: unused, user: {exec: {command: anything}}}]}`)
}

func TestAKubeconfigMayUseOnlyWhatIsAllowed(t *testing.T) {
	const server = `server: "https://cluster.invalid"`
	file := filepath.Join(t.TempDir(), "private")
	if err := os.WriteFile(file, []byte("hunter2"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ cluster, user, feature string }{
		"exec":                     {server, `exec: {apiVersion: client.authentication.k8s.io/v1, command: "false", interactiveMode: Never}`, "exec"},
		"auth-provider":            {server, `auth-provider: {name: oidc}`, "auth-provider"},
		"tokenFile":                {server, `tokenFile: ` + file, "files"},
		"client-certificate":       {server, `client-certificate: ` + file + `, client-key-data: YQ==`, "files"},
		"client-key":               {server, `client-key: ` + file + `, client-certificate-data: YQ==`, "files"},
		"certificate-authority":    {server + `, certificate-authority: ` + file, `token: hunter2`, "files"},
		"proxy-url":                {server + `, proxy-url: "http://proxy.invalid"`, `token: hunter2`, "proxy"},
		"insecure-skip-tls-verify": {server + `, insecure-skip-tls-verify: true`, `token: hunter2`, "insecure"},
		"not https":                {`server: cluster.invalid`, `token: hunter2`, "insecure"},
	} {
		text := kubeconfig(c.cluster, c.user)
		_, err := parseKubeconfig(text, nil)
		if err == nil || !strings.Contains(err.Error(), name) || !strings.HasSuffix(err.Error(), "="+c.feature) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want a refusal that names it and the way to allow it", name, err)
		}
		if _, err := parseKubeconfig(text, []string{c.feature}); err != nil {
			t.Errorf("%s, when allowed: %v", name, err)
		}
	}
	if cfg, err := parseKubeconfig(kubeconfig(server, `token: hunter2`), nil); err != nil || cfg.BearerToken != "hunter2" {
		t.Errorf("a plain kubeconfig gives %v", err)
	}
}

func TestAKubeconfigAsPeopleSaveIt(t *testing.T) {
	const clean = "clusters:\n- name: c\n  cluster:\n    server: https://cluster.invalid\ncontexts:\n- name: x\n  context:\n    cluster: c\n"
	for name, text := range map[string]string{"no current context": clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "a byte order mark": "\ufeff" + clean} {
		if cfg, err := parseKubeconfig([]byte(text), nil); err != nil || cfg.Host != "https://cluster.invalid" {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, text := range []string{"hunter2", "users: hunter2", "current-context: hunter2", "{}", "contexts: [{name: hunter2}]", "contexts: [{name: x, context: {cluster: hunter2}}]"} {
		if _, err := parseKubeconfig([]byte(text), nil); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want an error that quotes nothing", text, err)
		}
	}
}
