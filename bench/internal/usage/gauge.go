package usage

import "github.com/prometheus/client_golang/prometheus"

// Gauge returns the sum of a gauge's series.
func Gauge(metrics prometheus.Gatherer, name string) (sum float64) {
	families, _ := metrics.Gather() // what it could not gather counts as zero
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == name {
				sum += series.GetGauge().GetValue()
			}
		}
	}
	return sum
}
