package chaos

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// cardAuditor imports none of Berth's packages. It parses grants from their documented JSON, and has its own
// description of the cards.
const (
	mebibyte int64 = 1 << 20
	gibibyte int64 = 1 << 30

	// sharedCardBytes is the VRAM of every card that is not in MIG mode.
	sharedCardBytes = 24 * gibibyte
	// reservedBytes is the part of a shared card that the default policy excludes from budgets.
	reservedBytes = 256 * mebibyte
)

// migPlacements describes the legal placements of an H100's MIG profile.
type migPlacements struct {
	sliceCount int
	starts     []int
}

func getMIGPlacements(profile string) migPlacements {
	return map[string]migPlacements{
		"1g.10gb": {sliceCount: 1, starts: []int{0, 1, 2, 3, 4, 5, 6}},
		"2g.20gb": {sliceCount: 2, starts: []int{0, 2, 4}},
		"3g.40gb": {sliceCount: 4, starts: []int{0, 4}},
		"4g.40gb": {sliceCount: 4, starts: []int{0}},
		"7g.80gb": {sliceCount: 8, starts: []int{0}},
	}[profile]
}

// cardGrant is one element of the annotation berth.sh/grant.
type cardGrant struct {
	Container    string
	Card         string
	VRAM         int64
	BurstLimit   int64
	ShrinkTarget int64
	Exclusive    bool
	MIG          migInstance
}

func (g cardGrant) isMIG() bool {
	return g.MIG.Profile != ""
}

type migInstance struct {
	Profile string
	Start   int
}

func (i migInstance) overlaps(other migInstance) bool {
	end := i.Start + getMIGPlacements(i.Profile).sliceCount
	otherEnd := other.Start + getMIGPlacements(other.Profile).sliceCount
	return i.Start < otherEnd && other.Start < end
}

// parseGrants returns the grants of a pod, or nil if its annotation is missing, invalid or for another pod.
func parseGrants(pod *corev1.Pod) []cardGrant {
	var record struct {
		PodUID types.UID
		Grants []cardGrant
	}
	err := json.Unmarshal([]byte(pod.Annotations["berth.sh/grant"]), &record)
	if err != nil || record.PodUID != pod.UID {
		return nil
	}
	return record.Grants
}

// cardAuditor observes the containers that the simulated kubelets start, and records each start that overcommits a
// card. It implements kubelet.ContainerObserver, and passes the containers on the elastic cards to its capAuditor.
type cardAuditor struct {
	*capAuditor
	// listStoredPods returns the pods that etcd has now. It must be set before the first pod starts.
	listStoredPods func() []*corev1.Pod

	mu sync.Mutex
	// lostBytes is the VRAM that a fault has removed from each shared card.
	lostBytes       map[string]int64
	runningGrants   map[types.UID][]cardGrant
	startedPodCount int
	violations      []string
}

func newCardAuditor() *cardAuditor {
	return &cardAuditor{
		capAuditor:    newCapAuditor(),
		lostBytes:     map[string]int64{},
		runningGrants: map[types.UID][]cardGrant{},
	}
}

// OnContainerStarted records all grants of a pod when its first container starts, and a violation for each grant that
// does not fit. It ignores the pods of the default scheduler.
func (a *cardAuditor) OnContainerStarted(pod *corev1.Pod, containerName, containerID string) {
	a.addContainer(pod, containerName, containerID)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.runningGrants[pod.UID] != nil || pod.Spec.SchedulerName == corev1.DefaultSchedulerName {
		return
	}
	grants := parseGrants(pod)
	if len(grants) == 0 {
		a.violations = append(a.violations, fmt.Sprintf("pod %s started without a grant", pod.Name))
	}
	for _, g := range grants {
		// One spare byte, because the budgets must sum to strictly less than the VRAM.
		const spareBytes = 1
		if a.checkFitLocked(g, spareBytes) != nil {
			a.applyShrinksLocked()
		}
		if err := a.checkFitLocked(g, spareBytes); err != nil {
			a.violations = append(a.violations, fmt.Sprintf("pod %s on card %s: %v", pod.Name, g.Card, err))
		}
		a.runningGrants[pod.UID] = append(a.runningGrants[pod.UID], g)
	}
	a.startedPodCount++
}

// applyShrinksLocked lowers each running budget that the scheduler has lowered since its pod started. It reads etcd,
// because a watch may not have delivered that write yet.
func (a *cardAuditor) applyShrinksLocked() {
	for _, pod := range a.listStoredPods() {
		running := a.runningGrants[pod.UID]
		for index, stored := range parseGrants(pod) {
			if index < len(running) {
				running[index].VRAM = min(running[index].VRAM, stored.VRAM)
			}
		}
	}
}

// OnPodTerminated releases the grants of a pod.
func (a *cardAuditor) OnPodTerminated(podUID types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.runningGrants, podUID)
}

// checkFitLocked returns an error unless candidate fits on its card with the running grants. On a shared card,
// spareBytes must remain free.
func (a *cardAuditor) checkFitLocked(candidate cardGrant, spareBytes int64) error {
	budgetedBytes := candidate.VRAM
	for _, grants := range a.runningGrants {
		for _, running := range grants {
			if running.Card != candidate.Card {
				continue
			}
			if running.Exclusive || candidate.Exclusive {
				return fmt.Errorf("grants %+v and %+v share a card, but one is exclusive", candidate, running)
			}
			if candidate.isMIG() && candidate.MIG.overlaps(running.MIG) {
				return fmt.Errorf("instance %+v overlaps %+v", candidate.MIG, running.MIG)
			}
			budgetedBytes += running.VRAM
		}
	}
	if candidate.isMIG() {
		if !slices.Contains(getMIGPlacements(candidate.MIG.Profile).starts, candidate.MIG.Start) {
			return fmt.Errorf("instance %+v is not a legal placement", candidate.MIG)
		}
		return nil
	}
	if cardBytes := sharedCardBytes - a.lostBytes[candidate.Card]; budgetedBytes+spareBytes > cardBytes {
		return fmt.Errorf("budgets sum to %d of %d bytes", budgetedBytes, cardBytes)
	}
	return nil
}

func (a *cardAuditor) setLostBytes(cardName string, lostBytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lostBytes[cardName] = lostBytes
}

// canFitBudget reports whether a shared card has enough free VRAM for a budget.
func (a *cardAuditor) canFitBudget(cardName string, budgetBytes int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.checkFitLocked(cardGrant{Card: cardName, VRAM: budgetBytes}, reservedBytes) == nil
}

// canFitInstance reports whether a MIG card has a free placement for a profile.
func (a *cardAuditor) canFitInstance(cardName, profile string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.ContainsFunc(getMIGPlacements(profile).starts, func(start int) bool {
		candidate := cardGrant{Card: cardName, MIG: migInstance{Profile: profile, Start: start}}
		return a.checkFitLocked(candidate, 0) == nil
	})
}

func (a *cardAuditor) getResults() (startedPodCount int, violations []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.startedPodCount, slices.Clone(a.violations)
}
