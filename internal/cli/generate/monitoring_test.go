package generate

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/settle-k8s/settle/internal/cli/project"
	"github.com/settle-k8s/settle/test/harness"
)

func TestTheAlertsAreThoseOfTheDocs(t *testing.T) {
	page, err := os.ReadFile("../../../docs/operations.md")
	harness.Must(t, err)
	_, table, _ := strings.Cut(string(page), "### Alerts worth having")
	table, _, _ = strings.Cut(table, "\n## ")
	rules := alertRules(project.New("", "shop", "example.com"))
	harness.Must(t, harness.Equal("rows", strings.Count(table, "\n| `"), len(rules)))
	for _, rule := range rules {
		r := rule.(map[string]any)
		query := strings.NewReplacer(`{job="shop"}`, "", `job="shop",`, "", "|", `\|`).Replace(r["expr"].(string))
		harness.Must(t, harness.Says(table, fmt.Sprintf("| `%s` | `%s` | %s |", r["alert"], query, r["for"])))
	}
}

func TestTheQueriesNameMetricsThatExist(t *testing.T) {
	record, err := os.ReadFile("../../api/record/metrics.txt")
	harness.Must(t, err)
	m, err := monitoring(project.New("", "shop", "example.com"))
	harness.Must(t, err)
	names := regexp.MustCompile(`(\w+?)(_bucket)?\{job=`).FindAllStringSubmatch(fmt.Sprint(m.Alerts.Object, m.Dashboard.Data), -1)
	if len(names) < 15 {
		t.Fatalf("found only %q", names)
	}
	for _, match := range names {
		if name := match[1]; name != "up" && !strings.HasPrefix(name, "process_") && !regexp.MustCompile(`\b`+name+`\b`).Match(record) {
			t.Errorf("there is no metric %s", name)
		}
	}
}
