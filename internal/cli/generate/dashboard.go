package generate

import (
	"encoding/json"
	"strings"

	"github.com/settle-k8s/settle/internal/cli/project"
)

// dashboard returns one for Grafana, with a choice of the data source and of the operator's namespace.
func dashboard(p *project.Project) ([]byte, error) {
	type object = map[string]any
	const columns, width, height = 2, 12, 8
	source := object{"type": "prometheus", "uid": "${datasource}"}
	var panels []object
	for i, panel := range []struct{ title, unit, legend, query string }{
		{"Objects by condition", "short", "{{controller}} {{condition}}", `sum by (controller, condition) (settle_objects{JOB})`},
		{"Open diagnoses", "short", "{{controller}} {{diagnosis}}", `sum by (controller, diagnosis) (settle_diagnoses{JOB})`},
		{"Passes", "ops", "{{controller}} {{result}}", `sum by (controller, result) (rate(controller_runtime_reconcile_total{JOB}[$__rate_interval]))`},
		{
			"Duration of a pass, 99th percentile", "s", "{{controller}}",
			`histogram_quantile(0.99, sum by (controller, le) (rate(controller_runtime_reconcile_time_seconds_bucket{JOB}[$__rate_interval])))`,
		},
		{"Queued keys", "short", "{{controller}} priority {{priority}}", `sum by (controller, priority) (workqueue_depth{JOB})`},
		{"Requests to the API server", "reqps", "{{method}} {{code}}", `sum by (method, code) (rate(rest_client_requests_total{JOB}[$__rate_interval]))`},
		{"Silence of each watch", "s", "{{kind}}", `max by (kind) (settle_watch_age_seconds{JOB})`},
		{"Shards held", "short", "{{pod}}", `sum by (pod) (settle_shards_held{JOB})`},
		{"Cache of one replica", "bytes", "{{kind}}", `max by (kind) (settle_cache_bytes{JOB})`},
		{"Resident memory", "bytes", "{{pod}}", `sum by (pod) (process_resident_memory_bytes{JOB})`},
	} {
		query := ofOperator(p, strings.ReplaceAll(panel.query, "JOB", `JOB,namespace="$namespace"`))
		panels = append(panels, object{
			"id": i + 1, "type": "timeseries", "title": panel.title, "datasource": source,
			"gridPos":     object{"x": i % columns * width, "y": i / columns * height, "w": width, "h": height},
			"fieldConfig": object{"defaults": object{"unit": panel.unit, "min": 0}},
			"targets":     []object{{"refId": "A", "expr": query, "legendFormat": panel.legend}},
		})
	}
	return json.MarshalIndent(object{
		"title": p.Name, "tags": []string{"settle"}, "schemaVersion": 39, "time": object{"from": "now-6h", "to": "now"}, "panels": panels,
		"templating": object{"list": []object{
			{"name": "datasource", "type": "datasource", "query": "prometheus"},
			{"name": "namespace", "type": "query", "datasource": source, "refresh": 2, "query": ofOperator(p, "label_values(up{JOB}, namespace)")},
		}},
	}, "", "  ")
}
