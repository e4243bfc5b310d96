package chaos

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// elasticCardPrefix starts the name of each card on which pods are resized or burstable. These cards have a driver cap.
const elasticCardPrefix = "elastic"

// capAuditor checks that no fixed tenant is ever short of VRAM. It sees each write of a cap on the elastic cards, in the
// order in which the card applies them. Like cardAuditor, it imports none of Berth's packages. It checks that:
//   - While a fixed container runs, the caps on its card sum to less than the card's VRAM.
//   - A fixed container's cap changes only to a budget that was requested after its present one, so an older budget never
//     returns. A burstable container's cap is within its minimum and its limit.
//   - No allocation within a fixed container's cap is denied.
type capAuditor struct {
	capsMu sync.Mutex
	// containers has the running containers by ID.
	containers map[string]*cappedContainer
	// requestedBudgets has, by pod name, the budget that is in force and then those that the test has requested since.
	requestedBudgets map[string][]int64
	counts           capCounts
	capViolations    []string
}

// capCounts shows that the test has exercised what capAuditor checks.
type capCounts struct {
	// growthCount and shrinkCount are the changes of the caps of running fixed containers.
	growthCount int
	shrinkCount int
	// loanCount is the number of caps above a minimum that were set while a fixed container ran on the card.
	loanCount int
}

// cappedContainer is a running container. Each pod on an elastic card has one container and one card.
type cappedContainer struct {
	podName string
	grant   cardGrant
	// limitBytes is the container's berth.sh/vram.
	limitBytes int64
	// capBytes is 0 while the container has no cap.
	capBytes int64
}

func (c *cappedContainer) isFixed() bool {
	return c.grant.BurstLimit == 0
}

func newCapAuditor() *capAuditor {
	return &capAuditor{containers: map[string]*cappedContainer{}, requestedBudgets: map[string][]int64{}}
}

// addContainer starts to audit a container if it is on an elastic card.
func (a *capAuditor) addContainer(pod *corev1.Pod, containerName, containerID string) {
	a.capsMu.Lock()
	defer a.capsMu.Unlock()
	for _, granted := range parseGrants(pod) {
		if granted.Container == containerName && strings.HasPrefix(granted.Card, elasticCardPrefix) {
			limit := pod.Spec.Containers[0].Resources.Limits["berth.sh/vram"]
			a.containers[containerID] = &cappedContainer{podName: pod.Name, grant: granted, limitBytes: limit.Value()}
			if a.requestedBudgets[pod.Name] == nil {
				a.requestedBudgets[pod.Name] = []int64{limit.Value()}
			}
		}
	}
}

// addRequestedBudget records that the test is about to resize a pod to budgetBytes.
func (a *capAuditor) addRequestedBudget(podName string, budgetBytes int64) {
	a.capsMu.Lock()
	defer a.capsMu.Unlock()
	a.requestedBudgets[podName] = append(a.requestedBudgets[podName], budgetBytes)
}

// OnContainerStopped ends the audit of a container.
func (a *capAuditor) OnContainerStopped(containerID string) {
	a.capsMu.Lock()
	defer a.capsMu.Unlock()
	delete(a.containers, containerID)
}

// OnCapChanged checks a new cap against its container's grant and against the other caps on the card.
func (a *capAuditor) OnCapChanged(cardName, containerID string, capBytes int64) {
	a.capsMu.Lock()
	defer a.capsMu.Unlock()
	container := a.containers[containerID]
	if container == nil {
		return
	}
	oldCapBytes := container.capBytes
	container.capBytes = capBytes
	isAllowed := a.acceptCapLocked(container)
	if !isAllowed {
		a.addCapViolationLocked("pod %s with grant %+v got a cap of %d bytes", container.podName, container.grant, capBytes)
	}
	totalBytes, hasFixedContainer := a.sumCapsLocked(cardName)
	if hasFixedContainer && totalBytes >= sharedCardBytes {
		a.addCapViolationLocked("after the cap of pod %s changed from %d to %d bytes, the caps on card %s sum to %d bytes",
			container.podName, oldCapBytes, capBytes, cardName, totalBytes)
	}

	switch {
	case !container.isFixed():
		if hasFixedContainer && capBytes > container.grant.VRAM {
			a.counts.loanCount++
		}
	case oldCapBytes > 0 && capBytes > oldCapBytes:
		a.counts.growthCount++
	case capBytes < oldCapBytes:
		a.counts.shrinkCount++
	}
}

// OnAllocationDenied records a violation if the allocation of a fixed container was within its cap.
func (a *capAuditor) OnAllocationDenied(pod *corev1.Pod, _ string, totalBytes int64) {
	a.capsMu.Lock()
	defer a.capsMu.Unlock()
	container := a.findContainerLocked(pod.Name)
	if container != nil && container.isFixed() && totalBytes <= container.capBytes {
		a.addCapViolationLocked("pod %s was denied %d bytes under a cap of %d", pod.Name, totalBytes, container.capBytes)
	}
}

// acceptCapLocked reports whether container may have its cap. For a fixed container it then discards the budgets that
// were requested before that cap.
func (a *capAuditor) acceptCapLocked(container *cappedContainer) (isAllowed bool) {
	if !container.isFixed() {
		return container.capBytes >= container.grant.VRAM && container.capBytes <= container.limitBytes
	}
	budgets := a.requestedBudgets[container.podName]
	index := slices.Index(budgets, container.capBytes)
	if index < 0 {
		return false
	}
	a.requestedBudgets[container.podName] = budgets[index:]
	return true
}

// sumCapsLocked returns the sum of the caps on a card, and whether a fixed container has one of them.
func (a *capAuditor) sumCapsLocked(cardName string) (totalBytes int64, hasFixedContainer bool) {
	for _, container := range a.containers {
		if container.grant.Card == cardName && container.capBytes > 0 {
			totalBytes += container.capBytes
			hasFixedContainer = hasFixedContainer || container.isFixed()
		}
	}
	return totalBytes, hasFixedContainer
}

// findContainerLocked returns the running container of a pod, or nil.
func (a *capAuditor) findContainerLocked(podName string) *cappedContainer {
	for _, container := range a.containers {
		if container.podName == podName {
			return container
		}
	}
	return nil
}

// getCapBytes returns the cap of a pod's running container, or 0.
func (a *capAuditor) getCapBytes(podName string) int64 {
	a.capsMu.Lock()
	defer a.capsMu.Unlock()
	if container := a.findContainerLocked(podName); container != nil {
		return container.capBytes
	}
	return 0
}

func (a *capAuditor) addCapViolationLocked(format string, args ...any) {
	a.capViolations = append(a.capViolations, fmt.Sprintf(format, args...))
}

func (a *capAuditor) getCapResults() (capCounts, []string) {
	a.capsMu.Lock()
	defer a.capsMu.Unlock()
	return a.counts, slices.Clone(a.capViolations)
}
