package kubelet

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/simulated"
)

// EventAllocationDenied is the reason of the event on a pod whose simulated allocation has failed.
const EventAllocationDenied = "AllocationDenied"

// A burstable container behaves as a model server does. To load a model it creates a context of contextVRAM, and
// allocates the rest in one piece after contextDuration. It survives a denied allocation, and repeats the allocation
// every allocationRetryPeriod.
const (
	contextVRAM           = 128 * size.Mi
	contextDuration       = 500 * time.Millisecond
	allocationRetryPeriod = time.Second
)

// applyUsage changes the simulated usage of a running container toward desired. isNew is true if the container has just
// started. The container must exit if the result is an error.
func (s *podSandbox) applyUsage(c *container, pod *corev1.Pod, desired gpuUsage, isNew bool) error {
	assignments := s.listGrantedCards(c)
	// A container without a grant uses the node's default card, as if a device plugin had assigned it.
	affectsCards := !desired.isZero() || !c.usage.isZero()
	if len(assignments) == 0 && affectsCards && s.defaultCardName != "" {
		assignments = []cardAssignment{{card: s.cards[s.defaultCardName]}}
	}
	isBurstable := slices.ContainsFunc(s.pod.Grants(c.status.Name), func(g grant.Grant) bool { return g.IsBurstable() })
	allocatedVRAM := c.usage.vram
	if isNew {
		allocatedVRAM = 0
	}

	c.usage = desired
	c.nextAllocationTime = time.Time{}
	if isBurstable && !isNew && allocatedVRAM == 0 && desired.vram > contextVRAM {
		c.usage.vram = contextVRAM
		c.nextAllocationTime = s.clock.Now().Add(contextDuration)
	}
	err := startGPUProcesses(c, assignments)
	if !errors.Is(err, simulated.ErrOutOfMemory) {
		return err
	}

	s.recordDeniedAllocation(c, pod)
	if !isBurstable {
		return err
	}
	c.usage.vram = allocatedVRAM
	c.nextAllocationTime = s.clock.Now().Add(allocationRetryPeriod)
	return startGPUProcesses(c, assignments)
}

func (s *podSandbox) recordDeniedAllocation(c *container, pod *corev1.Pod) {
	s.recorder.Eventf(pod, nil, corev1.EventTypeWarning, EventAllocationDenied, "Simulate",
		"Container %q could not allocate a total of %s: %s", c.status.Name, c.usage.vram.ExactString(), simulated.ErrOutOfMemory)
	if s.observer != nil {
		s.observer.OnAllocationDenied(pod, c.status.Name, int64(c.usage.vram))
	}
}

// computeAllocationDelay returns the time until the next allocation of a running container is due, or 0 if none is.
func (s *podSandbox) computeAllocationDelay() time.Duration {
	for _, c := range s.containers {
		if c.isRunning() && !c.nextAllocationTime.IsZero() {
			return max(c.nextAllocationTime.Sub(s.clock.Now()), time.Millisecond)
		}
	}
	return 0
}
