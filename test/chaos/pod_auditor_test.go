package chaos

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The size of every node in the fleet. Like cardAuditor, podAuditor imports none of Berth's packages.
const (
	nodeMilliCPU    = 16000
	nodeMemoryBytes = 64 * gibibyte
)

// roundLabel holds the name of the round to which a pod belongs. The test deletes no pod of an open round, so the
// deletion of a bound one is an eviction.
const roundLabel = "chaos.example.com/round"

// podAuditor receives every write to a pod, in order. It checks that no node's CPU or memory is overcommitted, that
// grants match their requests, and that each eviction achieves its purpose:
//   - After an eviction through the Eviction API, a replacement runs with a larger grant.
//   - After any other, a pod of higher priority runs on the node that would not have fit together with the victim.
type podAuditor struct {
	mu           sync.Mutex
	pods         map[types.UID]*corev1.Pod
	closedRounds map[string]bool
	history      writeHistory
	// unresolved lists the evictions whose purpose is not achieved yet.
	unresolved    []*eviction
	evictionCount int
	requestCounts requestCounts
	violations    []string
}

// eviction is the deletion of a bound pod that the test did not cause.
type eviction struct {
	victim *corev1.Pod
	// boundAfterward is the set of pods that were bound to the victim's node after the eviction.
	boundAfterward map[types.UID]bool
}

// isReplacement reports whether pod replaces a victim that was evicted through the Eviction API.
func (e *eviction) isReplacement(pod *corev1.Pod) bool {
	return isEvictedThroughAPI(e.victim) && hasSameController(e.victim, pod)
}

// isPreemptor reports whether the victim was preempted, and pod was then bound to its node with a higher priority. Of
// the members of a gang, only one on the victim's card is the preemptor.
func (e *eviction) isPreemptor(pod *corev1.Pod) bool {
	if pod.Spec.SchedulingGroup != nil && !hasCommonCard(pod, e.victim) {
		return false
	}
	return !isEvictedThroughAPI(e.victim) && e.boundAfterward[pod.UID] && getPriority(pod) > getPriority(e.victim)
}

func newPodAuditor() *podAuditor {
	return &podAuditor{
		pods:         map[types.UID]*corev1.Pod{},
		closedRounds: map[string]bool{},
		history:      writeHistory{},
	}
}

// observeUpdate records the creation or update of a pod.
func (a *podAuditor) observeUpdate(pod *corev1.Pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	old := a.pods[pod.UID]
	if old == nil {
		old = &corev1.Pod{}
		a.checkRewriting(pod)
	}
	a.pods[pod.UID] = pod
	a.history.addWrite("write", pod)
	if old.Spec.NodeName == "" && pod.Spec.NodeName != "" {
		a.checkBind(pod)
		a.checkGrants(pod)
	}
	if old.Status.Reason != pod.Status.Reason && strings.HasPrefix(pod.Status.Reason, "OutOf") {
		a.addViolation("the kubelet of %s rejected %s: %s", pod.Spec.NodeName, pod.Name, pod.Status.Message)
	}
	if old.Status.Phase != corev1.PodRunning && pod.Status.Phase == corev1.PodRunning {
		a.resolveEvictions(pod)
	}
	if old.DeletionTimestamp == nil && pod.DeletionTimestamp != nil {
		a.recordEviction(pod)
	}
}

// observeDeletion records that a pod no longer exists.
func (a *podAuditor) observeDeletion(pod *corev1.Pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.history.addWrite("deletion", pod)
	if pod.DeletionTimestamp == nil {
		a.recordEviction(pod)
	}
	delete(a.pods, pod.UID)
}

func (a *podAuditor) addViolation(format string, args ...any) {
	a.violations = append(a.violations, fmt.Sprintf(format, args...))
}

// checkBind adds a violation if a newly bound pod overcommits its node, and records the pod in the node's unresolved
// evictions.
func (a *podAuditor) checkBind(pod *corev1.Pod) {
	active := a.listActivePods(pod.Spec.NodeName)
	milliCPU, memory := sumRequests(active)
	if milliCPU > nodeMilliCPU || memory > nodeMemoryBytes {
		a.addViolation("binding %s overcommits %s: %dm CPU and %d bytes of memory are requested by %s",
			pod.Name, pod.Spec.NodeName, milliCPU, memory, describePods(active))
	}
	for _, e := range a.unresolved {
		if e.victim.Spec.NodeName == pod.Spec.NodeName {
			e.boundAfterward[pod.UID] = true
		}
	}
}

// recordEviction records the deletion of an active pod of an open round as an unresolved eviction. If the pod had taken
// the capacity of an earlier victim, that earlier eviction was unjustified.
func (a *podAuditor) recordEviction(victim *corev1.Pod) {
	round := victim.Labels[roundLabel]
	if round == "" || a.closedRounds[round] || !isActive(victim) {
		return
	}
	for _, earlier := range a.unresolved {
		if earlier.boundAfterward[victim.UID] {
			a.addViolation("unjustified eviction of %s: %s took its capacity, and was evicted too, after these writes:\n%s",
				earlier.victim.Name, victim.Name, strings.Join(a.history[round], "\n"))
		}
	}
	a.evictionCount++
	a.unresolved = append(a.unresolved, &eviction{victim: victim, boundAfterward: map[types.UID]bool{}})
}

// resolveEvictions checks the evictions that were made for a pod that has started.
func (a *podAuditor) resolveEvictions(started *corev1.Pod) {
	var remaining []*eviction
	for _, e := range a.unresolved {
		switch {
		case e.isReplacement(started):
			if sumGrantedVRAM(started) <= sumGrantedVRAM(e.victim) {
				a.addViolation("unjustified eviction of %s: its replacement %s has no larger grant", e.victim.Name,
					started.Name)
			}
		case e.isPreemptor(started):
			if a.canStillFit(e.victim) {
				a.addViolation("unjustified eviction of %s: %s fits together with the victim", e.victim.Name, started.Name)
			}
		default:
			remaining = append(remaining, e)
		}
	}
	a.unresolved = remaining
}

// canStillFit reports whether victim's node and shared cards have capacity for it in addition to the active pods.
func (a *podAuditor) canStillFit(victim *corev1.Pod) bool {
	pods := slices.DeleteFunc(a.listActivePods(victim.Spec.NodeName), func(pod *corev1.Pod) bool {
		return pod.UID == victim.UID
	})
	pods = append(pods, victim)
	vramByCard := map[string]int64{}
	for _, pod := range pods {
		for _, granted := range parseGrants(pod) {
			vramByCard[granted.Card] += granted.VRAM
			if vramByCard[granted.Card] > sharedCardBytes-reservedBytes {
				return false
			}
		}
	}
	milliCPU, memory := sumRequests(pods)
	return milliCPU <= nodeMilliCPU && memory <= nodeMemoryBytes
}

// closeRound reports the round's unresolved evictions as violations. From then on its pods may be deleted.
func (a *podAuditor) closeRound(round string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closedRounds[round] = true
	var remaining []*eviction
	for _, e := range a.unresolved {
		if e.victim.Labels[roundLabel] == round {
			a.addViolation("unjustified eviction of %s: neither a preemptor nor a replacement has started", e.victim.Name)
		} else {
			remaining = append(remaining, e)
		}
	}
	a.unresolved = remaining
}

func (a *podAuditor) listActivePods(nodeName string) []*corev1.Pod {
	var active []*corev1.Pod
	for _, pod := range a.pods {
		if pod.Spec.NodeName == nodeName && isActive(pod) {
			active = append(active, pod)
		}
	}
	return active
}

// listPodsWithLabel returns the existing pods whose label key has value. The caller must not modify them.
func (a *podAuditor) listPodsWithLabel(key, value string) []*corev1.Pod {
	a.mu.Lock()
	defer a.mu.Unlock()
	var pods []*corev1.Pod
	for _, pod := range a.pods {
		if pod.Labels[key] == value {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (a *podAuditor) getResults() (evictionCount int, violations []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.evictionCount, slices.Clone(a.violations)
}
