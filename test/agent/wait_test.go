package agent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/daemon"
	"github.com/berth-sh/berth/pkg/agent/model"
	. "github.com/berth-sh/berth/test/fixture"
)

// waitForCondition waits until a card's condition, formatted as "Status Reason: message", contains substrings.
func (n *testNode) waitForCondition(cardName, conditionType string, substrings ...string) {
	n.t.Helper()
	WaitUntil(n.t, func() error {
		condition := meta.FindStatusCondition(n.getReport(cardName).Conditions, conditionType)
		return CheckContains(fmt.Sprintf("%s %s: %s", condition.Status, condition.Reason, condition.Message), substrings...)
	})
}

// listEvents returns all pod events that the node's agents have recorded.
func (n *testNode) listEvents() []model.PodEvent {
	n.events = append(n.events, n.agent.DrainEvents()...)
	return n.events
}

// waitForEvent waits until a pod has an event with reason whose message contains substrings. Every event except Capped
// must be a warning.
func (n *testNode) waitForEvent(podName, reason string, substrings ...string) {
	n.t.Helper()
	expectedType := corev1.EventTypeWarning
	if reason == "Capped" {
		expectedType = corev1.EventTypeNormal
	}
	isMatch := func(event model.PodEvent) bool {
		return event.Pod.Name == podName && event.Reason == reason && event.Type == expectedType &&
			CheckContains(event.Message, substrings...) == nil
	}
	WaitUntil(n.t, func() error {
		events := n.listEvents()
		if !slices.ContainsFunc(events, isMatch) {
			return fmt.Errorf("pod %s has no %s event that contains %q; events: %+v", podName, reason, substrings, events)
		}
		return nil
	})
}

// waitForMetric waits until the first series of a gauge or counter whose labels contain labelValues has the expected
// value.
func (n *testNode) waitForMetric(metricName string, expected float64, labelValues ...string) {
	n.t.Helper()
	registry := prometheus.NewPedanticRegistry()
	RequireNoError(n.t, registry.Register(daemon.NewCollector(n.agent)))
	WaitUntil(n.t, func() error {
		families, err := registry.Gather()
		RequireNoError(n.t, err)
		for _, family := range families {
			for _, series := range family.GetMetric() {
				if family.GetName() == metricName && CheckContains(fmt.Sprint(series.GetLabel()), labelValues...) == nil {
					return CheckValue(metricName, series.GetGauge().GetValue()+series.GetCounter().GetValue(), expected)
				}
			}
		}
		return fmt.Errorf("metric %s has no series with the labels %q", metricName, labelValues)
	})
}

// waitForFile waits until the file at path, without its final newline, equals expected.
func (n *testNode) waitForFile(path, expected string) {
	n.t.Helper()
	WaitUntil(n.t, func() error { return CheckValue(path, n.host.ReadFile(path), expected) })
}

// waitForMIGLayout waits until the MIG instances of the first NVIDIA card are expected, as in "1g.10gb@0 3g.40gb@4".
func (n *testNode) waitForMIGLayout(expected string) {
	n.t.Helper()
	WaitUntil(n.t, func() error { return CheckValue("the MIG layout", n.nvml.GPUs[0].DescribeLayout(), expected) })
}

// waitForRecoveryPhase waits until the recovery of a card has the expected phase, and returns the recovery.
func (n *testNode) waitForRecoveryPhase(cardName string, expected v1alpha1.RecoveryPhase) *v1alpha1.Recovery {
	n.t.Helper()
	var recovery *v1alpha1.Recovery
	WaitUntil(n.t, func() error {
		recovery = n.getReport(cardName).Recovery
		if recovery == nil {
			return fmt.Errorf("card %s has had no fault", cardName)
		}
		return CheckValue("the recovery phase", recovery.Phase, expected)
	})
	return recovery
}

func (n *testNode) waitForPower(cardName string, expected v1alpha1.Power) {
	n.t.Helper()
	WaitUntil(n.t, func() error {
		if diff := cmp.Diff(&expected, n.getReport(cardName).Power, cmpopts.EquateEmpty()); diff != "" {
			return fmt.Errorf("unexpected power of card %s (-expected +actual):\n%s", cardName, diff)
		}
		return nil
	})
}

// waitForUsage waits until the published usage of a card, as formatted by formatUsage, contains substrings.
func (n *testNode) waitForUsage(cardName string, substrings ...string) {
	n.t.Helper()
	WaitUntil(n.t, func() error {
		usage := n.getReport(cardName).Usage
		if usage == nil {
			return fmt.Errorf("the usage of card %s is unknown", cardName)
		}
		return CheckContains(formatUsage(usage), substrings...)
	})
}

func formatUsage(usage *v1alpha1.Usage) string {
	var text strings.Builder
	fmt.Fprintf(&text, "total=%s ungranted=%s\n", &usage.Total, &usage.Ungranted)
	for _, container := range usage.Containers {
		fmt.Fprintf(&text, "%s vram=%s peak=%s spill=%s granted=%t pressure=%s load=%+v\n",
			container.Pod, &container.VRAM, &container.Peak, &container.Spill, !container.Ungranted, container.Pressure, container.Load)
	}
	for _, process := range usage.Processes {
		fmt.Fprintf(&text, "process %s vram=%s\n", process.Command, &process.VRAM)
	}
	return text.String()
}
