package chaos

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// vendorRequestAnnotation marks a pod that requests a vendor's resources. Its value is the requested VRAM in bytes.
const vendorRequestAnnotation = "chaos.example.com/vendor-request"

// requestCounts shows that the test has exercised what checkGrants checks.
type requestCounts struct {
	rewrittenCount int
	linkedCount    int
}

// checkRewriting adds a violation if a new pod was stored with a vendor's request, as it would be if a restarted API
// server admitted pods before it had loaded its policies.
func (a *podAuditor) checkRewriting(pod *corev1.Pod) {
	if pod.Annotations[vendorRequestAnnotation] != "" && pod.Spec.SchedulerName != "berth" {
		a.addViolation("pod %s was not rewritten at admission: its scheduler is %s", pod.Name, pod.Spec.SchedulerName)
	}
}

// checkGrants adds a violation if a newly bound pod lacks the budget of its vendor's request, or the link that it requires.
func (a *podAuditor) checkGrants(pod *corev1.Pod) {
	if requested := pod.Annotations[vendorRequestAnnotation]; requested != "" {
		a.requestCounts.rewrittenCount++
		if granted := strconv.FormatInt(sumGrantedVRAM(pod), 10); granted != requested {
			a.addViolation("pod %s requested %s bytes from a vendor, and was granted %s", pod.Name, requested, granted)
		}
	}
	if pod.Annotations["berth.sh/interconnect"] == "nvlink" {
		a.requestCounts.linkedCount++
		if grants := parseGrants(pod); !isLinkedPair(grants) {
			a.addViolation("pod %s requires a linked pair of cards, and has the grants %+v", pod.Name, grants)
		}
	}
}

// isLinkedPair reports whether grants are on the two cards of one link group of a node with shared cards.
func isLinkedPair(grants []cardGrant) bool {
	var addresses []string
	for _, granted := range grants {
		_, address, _ := strings.Cut(granted.Card, "-0000-")
		addresses = append(addresses, address)
	}
	slices.Sort(addresses)
	return slices.Equal(addresses, []string{"18-00-0", "19-00-0"}) || slices.Equal(addresses, []string{"1a-00-0", "1b-00-0"})
}

func (a *podAuditor) getRequestCounts() requestCounts {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.requestCounts
}
