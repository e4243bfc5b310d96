package state

import (
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/berth-sh/berth/pkg/core/request"
)

// priorityClass is the part of a PriorityClass that scheduling reads.
type priorityClass struct {
	value           int32
	isGlobalDefault bool
	isPreemptible   bool
}

// SetPriorityClass adds or updates a PriorityClass.
func (c *Cluster) SetPriorityClass(class *schedulingv1.PriorityClass) {
	c.priorityClasses[class.Name] = priorityClass{
		value:           class.Value,
		isGlobalDefault: class.GlobalDefault,
		isPreemptible:   request.IsPreemptible(class.Annotations),
	}
}

// RemovePriorityClass removes the PriorityClass with this name.
func (c *Cluster) RemovePriorityClass(name string) {
	delete(c.priorityClasses, name)
}

// HasPriorityClass reports whether a PriorityClass with this name exists.
func (c *Cluster) HasPriorityClass(name string) bool {
	_, exists := c.priorityClasses[name]
	return exists
}

// resolvePriorityClass returns the class of a pod or pod template. A template that names no class gets the global
// default with the lowest value, as in the API server's Priority admission plugin.
func (c *Cluster) resolvePriorityClass(pod *corev1.Pod) priorityClass {
	if pod.Spec.PriorityClassName != "" || pod.Spec.Priority != nil {
		return c.priorityClasses[pod.Spec.PriorityClassName]
	}
	var selected priorityClass
	for _, class := range c.priorityClasses {
		if class.isGlobalDefault && (!selected.isGlobalDefault || class.value < selected.value) {
			selected = class
		}
	}
	return selected
}

// HasVictimFor reports whether pod may preempt any bound or assumed allocation.
func (c *Cluster) HasVictimFor(pod PendingPod) bool {
	return hasPriorityBelow(c.preemptiblePriorities, pod.Priority)
}

// HasNonGPUVictimFor reports whether pod may preempt any bound pod that has no grant.
func (c *Cluster) HasNonGPUVictimFor(pod PendingPod) bool {
	return hasPriorityBelow(c.nonGPUPodPriorities, pod.Priority)
}

// HasNonPreemptibleBelow reports whether any non-preemptible tenant has a lower priority than the given one.
func (c *Cluster) HasNonPreemptibleBelow(priority int32) bool {
	return hasPriorityBelow(c.nonPreemptiblePriorities, priority)
}

func hasPriorityBelow(priorities counter[int32], threshold int32) bool {
	for priority := range priorities {
		if priority < threshold {
			return true
		}
	}
	return false
}
