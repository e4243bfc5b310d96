// Package metrics defines the Prometheus metrics of Berth's components, and serves them. Each component computes its
// gauges at scrape time, so a deleted card or pod leaves no stale series.
package metrics

import "github.com/prometheus/client_golang/prometheus"

// Metric describes a family of series.
type Metric struct {
	Name   string
	Help   string
	Labels []string

	valueType  prometheus.ValueType
	descriptor *prometheus.Desc
}

// Send adds one series to a scrape. labelValues are in the order of m.Labels.
func (m Metric) Send(out chan<- prometheus.Metric, value float64, labelValues ...string) {
	out <- prometheus.MustNewConstMetric(m.descriptor, m.valueType, value, labelValues...)
}

// BoolToFloat returns the gauge value of a Boolean: 1 for true and 0 for false.
func BoolToFloat(value bool) float64 {
	if value {
		return 1
	}
	return 0
}

// Set lists the metrics of one component. A type that embeds a Set and adds Collect is a prometheus.Collector.
type Set struct {
	Metrics []Metric
}

// Describe implements prometheus.Collector.
func (s *Set) Describe(out chan<- *prometheus.Desc) {
	for _, metric := range s.Metrics {
		out <- metric.descriptor
	}
}

func (s *Set) addGauge(name, help string, labels ...string) Metric {
	return s.addMetric(prometheus.GaugeValue, name, help, labels)
}

func (s *Set) addCounter(name, help string, labels ...string) Metric {
	return s.addMetric(prometheus.CounterValue, name, help, labels)
}

func (s *Set) addMetric(valueType prometheus.ValueType, name, help string, labels []string) Metric {
	metric := Metric{
		Name:       name,
		Help:       help,
		Labels:     labels,
		valueType:  valueType,
		descriptor: prometheus.NewDesc(name, help, labels, nil),
	}
	s.Metrics = append(s.Metrics, metric)
	return metric
}
