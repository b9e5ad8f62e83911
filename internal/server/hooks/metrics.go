package hooks

import (
	"crypto/tls"
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics have controller-runtime's names, labels and buckets, where it has them too.
type metrics struct {
	latency                           *prometheus.HistogramVec
	requests                          *prometheus.CounterVec
	inFlight                          *prometheus.GaugeVec
	admissionPanics, conversionPanics prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, certificate func() *tls.Certificate) (*metrics, error) {
	const prefix = "controller_runtime_webhook_"
	m := &metrics{
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "latency_seconds", Help: "How long reviews take.", Buckets: prometheus.ExponentialBuckets(10e-9, 10, 12),
		}, []string{"webhook"}),
		requests:         prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + "requests_total", Help: "Reviews, by HTTP status. A denial is a 200."}, []string{"webhook", "code"}),
		inFlight:         prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + "requests_in_flight", Help: "Reviews under way."}, []string{"webhook"}),
		admissionPanics:  prometheus.NewCounter(prometheus.CounterOpts{Name: prefix + "panics_total", Help: "Admission reviews that panicked."}),
		conversionPanics: prometheus.NewCounter(prometheus.CounterOpts{Name: "controller_runtime_conversion_webhook_panics_total", Help: "Conversions that panicked."}),
	}
	expires := expiry{prometheus.NewDesc("settle_webhook_certificate_expiry_timestamp_seconds", "When the certificate that is served expires.", nil, nil), certificate}
	return m, errors.Join(registry.Register(m.latency), registry.Register(m.requests), registry.Register(m.inFlight),
		registry.Register(m.admissionPanics), registry.Register(m.conversionPanics), registry.Register(expires))
}

func (m *metrics) instrument(path string, handler http.Handler) http.Handler {
	webhook := prometheus.Labels{"webhook": path}
	requests := m.requests.MustCurryWith(webhook)
	requests.WithLabelValues("200") // so that each series starts at zero, and its first increase shows
	requests.WithLabelValues("500")
	return promhttp.InstrumentHandlerInFlight(m.inFlight.With(webhook),
		promhttp.InstrumentHandlerCounter(requests, promhttp.InstrumentHandlerDuration(m.latency.MustCurryWith(webhook), handler)))
}

// expiry looks at the certificate at each scrape, since a replica can go for weeks without a handshake.
type expiry struct {
	desc        *prometheus.Desc
	certificate func() *tls.Certificate // returns nil while there is none
}

func (e expiry) Describe(out chan<- *prometheus.Desc) { out <- e.desc }

func (e expiry) Collect(out chan<- prometheus.Metric) {
	if served := e.certificate(); served != nil && served.Leaf != nil {
		out <- prometheus.MustNewConstMetric(e.desc, prometheus.GaugeValue, float64(served.Leaf.NotAfter.Unix()))
	}
}
