package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// checkNode returns the node filter that the pod fails. If node is too small, shortfall is the millicores or bytes by
// which the pod's request exceeds the allocatable amount. Otherwise it is 0.
func (e *Explainer) checkNode(node *state.NodeSnapshot) (reason fit.NodeReason, shortfall int64) {
	reason = e.getFilters().Check(node)
	switch reason {
	case fit.NodeCPUTooSmall:
		return reason, e.Request.HostResources.MilliCPU - request.GetAllocatable(node.Object).MilliCPU
	case fit.NodeMemoryTooSmall:
		return reason, int64(e.Request.HostResources.Memory - request.GetAllocatable(node.Object).Memory)
	default:
		return reason, 0
	}
}

// describeNodeFailure says why the pod does not fit the node of card. For a selector, it names the unmet requirement.
func (e *Explainer) describeNodeFailure(card *candidate) string {
	description := e.getFilters().DescribeFailure(card.Node)
	if card.nodeReason != fit.NodeNotSelected {
		return description
	}
	if requirement := findUnmetRequirement(e.Pod, card.Node.Object); requirement != "" {
		description += fmt.Sprintf(" (it requires %.120s)", requirement)
	}
	return description
}

// findUnmetRequirement returns the first label of the pod's nodeSelector that node lacks, or else the first unmet
// requirement of each term of its node affinity. It returns "" if the node meets both.
func findUnmetRequirement(pod *corev1.Pod, node *corev1.Node) string {
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		if value, hasLabel := node.Labels[key]; !hasLabel || value != pod.Spec.NodeSelector[key] {
			return key + "=" + pod.Spec.NodeSelector[key]
		}
	}
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return ""
	}
	var alternatives []string
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		requirement := findUnmetTermRequirement(term, node)
		if requirement == "" {
			return ""
		}
		alternatives = append(alternatives, requirement)
	}
	return strings.Join(alternatives, " or ")
}

func findUnmetTermRequirement(term corev1.NodeSelectorTerm, node *corev1.Node) string {
	for _, requirement := range term.MatchExpressions {
		if !matchesTerm(corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}}, node) {
			return formatRequirement(requirement)
		}
	}
	for _, requirement := range term.MatchFields {
		if !matchesTerm(corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{requirement}}, node) {
			return formatRequirement(requirement)
		}
	}
	return ""
}

// matchesTerm reports whether node matches term. As in kube-scheduler, a malformed term matches no node.
func matchesTerm(term corev1.NodeSelectorTerm, node *corev1.Node) bool {
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}).Match(node)
	return matches
}

func formatRequirement(requirement corev1.NodeSelectorRequirement) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", requirement.Key, requirement.Operator, strings.Join(requirement.Values, ",")))
}
