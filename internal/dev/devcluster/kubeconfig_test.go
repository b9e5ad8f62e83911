package devcluster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const marked = `apiVersion: v1
kind: Config
extensions: [{name: settle-local-cluster, extension: {dir: gone}}]
users: [{name: settle, user: {}}]
contexts: [{name: settle, context: {cluster: settle, user: settle}}]
clusters:
- {name: settle, cluster: {server: "https://127.0.0.1:1"}}
`

func TestClearKubeconfigRemovesOnlyOurOwn(t *testing.T) {
	for name, test := range map[string]struct {
		content string
		ours    bool
	}{
		"of a stopped cluster": {marked, true},
		"with a cluster added": {marked + "- {name: production, cluster: {server: https://example.com}}\n", false},
		"with no mark":         {strings.Replace(marked, markName, "other", 1), false},
		"not a kubeconfig":     {"notes", false},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "config")
			if err := os.WriteFile(path, []byte(test.content), 0o600); err != nil {
				t.Fatal(err)
			}
			err := ClearKubeconfig(path)
			left, readErr := os.ReadFile(path)
			if test.ours && (err != nil || !os.IsNotExist(readErr)) {
				t.Errorf("got %v and file %q, want it removed", err, left)
			}
			if !test.ours && (err == nil || string(left) != test.content) {
				t.Errorf("got %v and file %q, want it refused and untouched", err, left)
			}
		})
	}
}

func TestTheDefaultKubeconfigIsRefusedEvenIfAbsent(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Chdir(home)
	if err := ClearKubeconfig(filepath.Join(".kube", "config")); err == nil || !strings.Contains(err.Error(), "your own kubeconfig") {
		t.Errorf("got %v, want a refusal", err)
	}
}
