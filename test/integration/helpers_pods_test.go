package integration

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/sandbox/kubelet"
	"github.com/berth-sh/berth/pkg/scheduler/controllers/placeholder"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// setHighPriority is a PodOption for the PriorityClass "high", which the test has to create.
func setHighPriority(pod *corev1.Pod) {
	pod.Spec.PriorityClassName = "high"
}

// enableRightSizing is a PodOption that lets the scheduler grant the recommended budget instead of the limit.
func enableRightSizing(pod *corev1.Pod) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AnnotationRightSize, "auto")
}

// withCardModel restricts a pod to the cards of one model.
func withCardModel(model string) PodOption {
	return WithCardSelector("berth.sh/model=" + model)
}

// withVRAMUsage sets how much VRAM the simulated container allocates.
func withVRAMUsage(vram string) PodOption {
	return WithAnnotation(kubelet.AnnotationVRAMUsed, vram)
}

// withPowerUsage sets how many watts the simulated container uses.
func withPowerUsage(watts string) PodOption {
	return WithAnnotation(kubelet.AnnotationWatts, watts)
}

// newMultiContainerPod returns a pod with containerCount containers that each have limits, and one without limits.
func newMultiContainerPod(name string, containerCount int, limits string, options ...PodOption) *corev1.Pod {
	for i := range containerCount {
		options = append(options, WithContainer(fmt.Sprint("c", i), limits))
	}
	return NewPod(name, "", options...)
}

// newSameNodeTerm returns a pod affinity term for the node of a pod with the label app=<app>.
func newSameNodeTerm(app string) corev1.PodAffinityTerm {
	return corev1.PodAffinityTerm{
		TopologyKey:   corev1.LabelHostname,
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
	}
}

// setVRAMUsage changes how much VRAM the simulated container of a running pod allocates.
func setVRAMUsage(c *harness.Cluster, podName, vram string) {
	c.T().Helper()
	c.RunKubectl("annotate", "--overwrite", "pod", podName, kubelet.AnnotationVRAMUsed+"="+vram)
}

func listUnboundPods(c *harness.Cluster) []corev1.Pod {
	return c.ListPods(client.MatchingFields{"spec.nodeName": ""})
}

// checkTerminatingPods returns an error unless the terminating pods are exactly expectedNames, in any order.
func checkTerminatingPods(c *harness.Cluster, expectedNames ...string) error {
	var actualNames []string
	for _, pod := range c.ListPods() {
		if pod.DeletionTimestamp != nil {
			actualNames = append(actualNames, pod.Name)
		}
	}
	slices.Sort(actualNames)
	expectedNames = slices.Sorted(slices.Values(expectedNames))
	if !slices.Equal(actualNames, expectedNames) {
		return fmt.Errorf("terminating pods are %q, expected %q", actualNames, expectedNames)
	}
	return nil
}

func requireNoTerminatingPods(c *harness.Cluster) {
	c.T().Helper()
	c.RequireNoError(checkTerminatingPods(c))
}

// waitForPreemption waits until the preemptor has a nominated node, and the terminating pods are exactly the victims.
func waitForPreemption(c *harness.Cluster, preemptorName string, victimNames ...string) {
	c.T().Helper()
	c.WaitUntil(func() error {
		if c.GetPod(preemptorName).Status.NominatedNodeName == "" {
			return fmt.Errorf("pod %s has no nominated node", preemptorName)
		}
		return checkTerminatingPods(c, victimNames...)
	})
}

func waitForNominatedNode(c *harness.Cluster, podName, expectedNodeName string) {
	c.T().Helper()
	c.WaitUntil(func() error {
		return CheckValue("nominated node of "+podName, c.GetPod(podName).Status.NominatedNodeName, expectedNodeName)
	})
}

// waitForRunningCount waits until expectedCount pods with the label app=<app> are running and not terminating.
func waitForRunningCount(c *harness.Cluster, app string, expectedCount int) {
	c.T().Helper()
	c.WaitUntil(func() error {
		runningCount := 0
		for _, pod := range c.ListPods(client.MatchingLabels{"app": app}) {
			if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				runningCount++
			}
		}
		return CheckValue("count of running pods of "+app, runningCount, expectedCount)
	})
}

// waitForPlaceholderCount waits until expectedCount placeholder pods have a nominated node.
func waitForPlaceholderCount(c *harness.Cluster, expectedCount int) {
	c.T().Helper()
	c.WaitUntil(func() error {
		nominatedCount := 0
		for _, pod := range c.ListPods(client.InNamespace(v1alpha1.DefaultNamespace), client.HasLabels{placeholder.Label}) {
			if pod.Status.NominatedNodeName != "" {
				nominatedCount++
			}
		}
		return CheckValue("count of placeholders", nominatedCount, expectedCount)
	})
}

// waitForCardUsage waits until a card's reported usage, formatted as "ungranted=<size> container=<size> ...",
// contains substring.
func waitForCardUsage(c *harness.Cluster, cardName, substring string) {
	c.T().Helper()
	c.WaitUntil(func() error {
		usage := c.GetCard(cardName).Status.Usage
		if usage == nil {
			return fmt.Errorf("card %s reports no usage", cardName)
		}
		amounts := []string{"ungranted=" + usage.Ungranted.String()}
		for _, container := range usage.Containers {
			amounts = append(amounts, "container="+container.VRAM.String())
		}
		return CheckContains(strings.Join(amounts, " "), substring)
	})
}
