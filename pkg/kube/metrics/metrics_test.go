package metrics_test

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/berth-sh/berth/pkg/kube/metrics"
)

// sampleCollector sends one series of each metric in a Set, with every label set to "x".
type sampleCollector struct {
	*metrics.Set
}

func (c sampleCollector) Collect(out chan<- prometheus.Metric) {
	for _, metric := range c.Metrics {
		labelValues := strings.Split(strings.Repeat("x", len(metric.Labels)), "")
		metric.Send(out, 1, labelValues...)
	}
}

func TestMetricsFollowPrometheusConventions(t *testing.T) {
	testCases := map[string]*metrics.Set{
		"agent":      metrics.NewAgent().Set,
		"controller": metrics.NewController().Set,
		"scheduler":  metrics.NewScheduler().Set,
	}
	for name, set := range testCases {
		t.Run(name, func(t *testing.T) {
			problems, err := testutil.CollectAndLint(sampleCollector{Set: set})
			if err != nil {
				t.Fatalf("collecting the metrics failed: %v", err)
			}
			for _, problem := range problems {
				t.Errorf("metric %s: %s", problem.Metric, problem.Text)
			}
		})
	}
}
