package generate

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/settle-k8s/settle/internal/cli/project"
)

// PrometheusGroup holds the kinds of the Prometheus operator.
const PrometheusGroup = "monitoring.coreos.com"

// Monitoring has Prometheus scrape the operator and alert on it, and Grafana show it.
type Monitoring struct {
	Service                *corev1.Service
	Reader                 *rbacv1.Role // a ClusterRole, for whoever scrapes to be bound to
	ServiceMonitor, Alerts *unstructured.Unstructured
	Dashboard              *corev1.ConfigMap
}

// Objects returns all of them.
func (m Monitoring) Objects() []runtime.Object {
	return []runtime.Object{m.Service, m.Reader, m.ServiceMonitor, m.Alerts, m.Dashboard}
}

func monitoring(p *project.Project) (Monitoring, error) {
	metrics := service(p, p.Name+"-metrics", corev1.ServicePort{Name: metricsPortName, Port: metricsPort, TargetPort: intstr.FromString(metricsPortName)})
	metrics.Labels = podLabels(p)
	board, err := dashboard(p)
	return Monitoring{
		Service: metrics,
		Reader:  Role("", p.Name+"-metrics-reader", rbacv1.PolicyRule{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}),
		ServiceMonitor: prometheusObject(p, "ServiceMonitor", map[string]any{
			"jobLabel": nameLabel, // so the job is the operator's name, whatever the Service's is
			"selector": map[string]any{"matchLabels": map[string]any{nameLabel: p.Name}},
			"endpoints": []any{map[string]any{
				"port": metricsPortName, "scheme": "https", "bearerTokenFile": "/var/run/secrets/kubernetes.io/serviceaccount/token",
				"tlsConfig": map[string]any{"insecureSkipVerify": true}, // the certificate is self-signed
			}},
		}),
		Alerts: prometheusObject(p, "PrometheusRule", map[string]any{"groups": []any{map[string]any{"name": p.Name, "rules": alertRules(p)}}}),
		Dashboard: &corev1.ConfigMap{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
			ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name + "-dashboard", Labels: map[string]string{nameLabel: p.Name, "grafana_dashboard": "1"}},
			Data:       map[string]string{p.Name + ".json": string(board)},
		},
	}, err
}

func prometheusObject(p *project.Project, kind string, spec map[string]any) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{Object: map[string]any{"apiVersion": PrometheusGroup + "/v1", "kind": kind, "spec": spec}}
	obj.SetNamespace(p.Namespace)
	obj.SetName(p.Name)
	obj.SetLabels(podLabels(p))
	return obj
}

// ofOperator returns a query with the operator's selector in place of JOB.
func ofOperator(p *project.Project, query string) string {
	return strings.ReplaceAll(query, "JOB", fmt.Sprintf("job=%q", p.Name))
}

// alertRules are those of docs/operations.md.
func alertRules(p *project.Project) (rules []any) {
	for _, a := range []struct{ name, severity, lasting, query, summary string }{
		{"OperatorDown", "critical", "5m", `absent(up{JOB} == 1)`, "No replica can be scraped."},
		{
			"OperatorShardsUnheld", "critical", "2m", `sum by (namespace, name) (settle_shards_held{JOB}) < max by (namespace, name) (settle_shards{JOB})`,
			"Some keys have no replica.",
		},
		{
			"OperatorCacheStale", "warning", "5m", `settle_watch_up{JOB} == 0 or settle_watch_age_seconds{JOB} > 180`,
			"The cache of {{ $labels.kind }} is going stale.",
		},
		{
			"OperatorObjectsFailing", "warning", "15m", `settle_objects{JOB,condition=~"Degraded|Stalled"} > 0`,
			"{{ $value }} objects of the controller {{ $labels.controller }} are {{ $labels.condition }}.",
		},
		{
			"OperatorCertificateExpiring", "warning", "1h", `settle_webhook_certificate_expiry_timestamp_seconds{JOB} - time() < 7 * 86400`,
			"The webhooks' certificate is not being renewed.",
		},
		{
			"OperatorDiagnosisOpen", "warning", "10m", `settle_diagnoses{JOB} > 0`,
			"The controller {{ $labels.controller }} has the diagnosis {{ $labels.diagnosis }}; see settle status.",
		},
		{
			"OperatorQueueBacklog", "warning", "10m", `workqueue_depth{JOB,priority="0"} > 100`,
			"Changes come faster than the passes of {{ $labels.controller }} end.",
		},
	} {
		rules = append(rules, map[string]any{
			"alert": a.name, "expr": ofOperator(p, a.query), "for": a.lasting,
			"labels": map[string]any{"severity": a.severity, "job": p.Name}, "annotations": map[string]any{"summary": a.summary},
		})
	}
	return rules
}
