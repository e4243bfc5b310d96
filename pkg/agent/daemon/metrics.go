package daemon

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent"
	"github.com/berth-sh/berth/pkg/agent/usage"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/kube/metrics"
)

const hertzPerMegahertz = 1e6

// collector reads the agent's state at each scrape, so that a deleted card or container leaves no stale series.
type collector struct {
	metrics.Agent
	nodeAgent *agent.Agent
}

// NewCollector returns the Prometheus collector for nodeAgent.
func NewCollector(nodeAgent *agent.Agent) prometheus.Collector {
	return &collector{Agent: metrics.NewAgent(), nodeAgent: nodeAgent}
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	// A card that is missing but has tenants is included, so that it appears as unhealthy.
	for cardName, report := range c.nodeAgent.BuildReports(c.nodeAgent.ListGrantedCards()...) {
		c.collectHealth(out, cardName, &report)
		c.collectClocks(out, cardName, &report)
		c.collectUsage(out, cardName, &report)
	}
	for action, count := range c.nodeAgent.Actions().Counts() {
		c.Actions.Send(out, float64(count.Successes), string(action), "success")
		c.Actions.Send(out, float64(count.Errors), string(action), "error")
	}
}

func (c *collector) collectHealth(out chan<- prometheus.Metric, cardName string, report *agent.CardReport) {
	c.Healthy.Send(out, convertCondition(report, v1alpha1.ConditionHealthy), cardName)
	c.Enforced.Send(out, convertCondition(report, v1alpha1.ConditionEnforced), cardName)
	c.UncappedContainers.Send(out, float64(report.UncappedCount), cardName)
	if report.Recovery != nil {
		c.FaultTimestamp.Send(out, float64(report.Recovery.FaultAt.Unix()), cardName)
	}
}

func (c *collector) collectClocks(out chan<- prometheus.Metric, cardName string, report *agent.CardReport) {
	if meta.IsStatusConditionPresentAndEqual(report.Conditions, v1alpha1.ConditionClockStable, metav1.ConditionUnknown) {
		return
	}
	c.ClockStable.Send(out, convertCondition(report, v1alpha1.ConditionClockStable), cardName)
	if report.Clocks.Watts > 0 {
		c.Power.Send(out, report.Clocks.Watts, cardName)
	}
	c.collectFrequency(out, cardName, "gpu", report.Clocks.GPU)
	c.collectFrequency(out, cardName, "memory", report.Clocks.Memory)
}

func (c *collector) collectFrequency(out chan<- prometheus.Metric, cardName, unit string, frequency device.Frequency) {
	if frequency.MaxMHz <= 0 {
		return
	}
	c.Clock.Send(out, float64(frequency.MHz)*hertzPerMegahertz, cardName, unit)
	c.ClockCeiling.Send(out, float64(frequency.MaxMHz)*hertzPerMegahertz, cardName, unit)
}

func (c *collector) collectUsage(out chan<- prometheus.Metric, cardName string, report *agent.CardReport) {
	if report.Usage == nil {
		return
	}
	c.SampleTimestamp.Send(out, float64(report.SampledAt.Unix()), cardName)
	c.Ungranted.Send(out, float64(report.UngrantedVRAM), cardName)
	c.WatchdogStops.Send(out, float64(report.WatchdogStopCount), cardName)
	for i := range report.Containers {
		if record := &report.Containers[i]; record.VRAM > 0 {
			c.collectContainer(out, cardName, record)
		}
	}
}

func (c *collector) collectContainer(out chan<- prometheus.Metric, cardName string, record *usage.Record) {
	labels := []string{cardName, record.Pod.Namespace, record.Pod.Name, string(record.PodUID), record.Container}
	c.VRAM.Send(out, float64(record.VRAM), labels...)
	c.Spill.Send(out, float64(record.Spill), labels...)
	c.Peak.Send(out, float64(record.Peak()), labels...)
	c.Budget.Send(out, float64(record.Budget), labels...)
	if record.Load == nil {
		return
	}
	for engine, engineTime := range record.EngineTime {
		c.EngineSeconds.Send(out, engineTime.Seconds(), append(labels, device.Engine(engine).String())...)
	}
}

// convertCondition returns 1 if the condition of conditionType is true in report, and otherwise 0.
func convertCondition(report *agent.CardReport, conditionType string) float64 {
	return metrics.BoolToFloat(meta.IsStatusConditionTrue(report.Conditions, conditionType))
}
