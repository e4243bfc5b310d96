package state

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// TerminatingPod is a bound pod that is being deleted and still uses its node. It need not have a grant.
type TerminatingPod struct {
	UID  types.UID
	Node string
	// Deadline is the end of the pod's termination grace period.
	Deadline time.Time
}

func newTerminatingPod(pod *corev1.Pod) TerminatingPod {
	return TerminatingPod{UID: pod.UID, Node: pod.Spec.NodeName, Deadline: pod.DeletionTimestamp.Time}
}

// IsTerminating reports whether the pod with this UID is a TerminatingPod.
func (c *Cluster) IsTerminating(podUID types.UID) bool {
	_, isTerminating := c.terminatingPods[podUID]
	return isTerminating
}

// ListTerminatingPods returns the pods whose grace period ends after minDeadline, in no particular order.
func (c *Cluster) ListTerminatingPods(minDeadline time.Time) []TerminatingPod {
	var pods []TerminatingPod
	for _, pod := range c.terminatingPods {
		if pod.Deadline.After(minDeadline) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// RemoveTerminatingPods frees the cards, CPU and memory of pods until restore is called.
func (c *Cluster) RemoveTerminatingPods(pods []TerminatingPod) (restore func()) {
	var tenants []*PodAllocation
	nonGPUPods := map[types.UID]nonGPUPod{}
	for _, pod := range pods {
		if tenant := c.Allocation(pod.UID); tenant != nil {
			tenants = append(tenants, tenant)
			continue
		}
		nonGPUPods[pod.UID] = c.nonGPUPods[pod.UID]
		c.replaceNonGPUPod(pod.UID, nonGPUPod{})
	}
	restoreTenants := c.RemoveTemporarily(tenants)
	return func() {
		restoreTenants()
		for podUID, pod := range nonGPUPods {
			c.replaceNonGPUPod(podUID, pod)
		}
	}
}
