package explain

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/view"
)

// PodExplanation says where one pod runs, or why it is pending. It is the output for the name of one pod.
type PodExplanation struct {
	metav1.TypeMeta `json:",inline"`
	// Namespace is the pod's namespace.
	Namespace string `json:"namespace"`
	// Pod is the pod's name.
	Pod string `json:"pod"`
	// State is Bound, BoundWithoutGrant, Finished, Pending, PendingClusterForbidden, RequestInvalid, WithVendorRequest or
	// WithoutGPURequest.
	State view.PodState `json:"state"`
	// Reason is the code of the cause that must be resolved first, or State if the pod is not waiting for a card.
	Reason view.ReasonCode `json:"reason"`
	// Message describes Reason. It is absent if State says everything.
	Message string `json:"message,omitempty"`
	// Node is set for a bound pod.
	Node string `json:"node,omitempty"`
	// Grants are those of a bound pod.
	Grants []grant.Grant `json:"grants,omitempty"`
	// Caps has the current caps of a bound pod's burstable containers.
	Caps []view.ContainerCap `json:"caps,omitempty"`
	// Resize is set for a bound pod whose resize is not complete.
	Resize *view.Resize `json:"resize,omitempty"`
	// Groups divides all cards by the reason for which they reject a pending pod, closest first.
	Groups []view.CardGroup `json:"groups,omitempty"`
	// Cards has the 10 cards that a pending pod is closest to fitting, or all cards with --all.
	Cards []view.CardResult `json:"cards,omitempty"`
	// Text is the output of the default format.
	Text string `json:"text"`
}

// PodExplanationList is the output for a workload, a selector, several names or no name.
type PodExplanationList struct {
	metav1.TypeMeta `json:",inline"`
	// Items is sorted by namespace and name.
	Items []PodExplanation `json:"items"`
	// WorkloadsWithoutPods says why named workloads have no pod.
	WorkloadsWithoutPods []view.WorkloadExplanation `json:"workloadsWithoutPods,omitempty"`
}

func (f formatter) newPodExplanation(explanation *view.PodExplanation) PodExplanation {
	return PodExplanation{
		TypeMeta:  view.NewReportMeta("PodExplanation"),
		Namespace: explanation.Namespace,
		Pod:       explanation.Name,
		State:     explanation.State,
		Reason:    explanation.Reason,
		Message:   explanation.Message,
		Node:      explanation.NodeName,
		Grants:    explanation.Grants,
		Caps:      explanation.Caps,
		Resize:    explanation.Resize,
		Groups:    explanation.Groups,
		Cards:     explanation.Cards,
		Text:      f.formatPod(explanation).String(),
	}
}

func (f formatter) newPodExplanationList(explanations view.Explanations) PodExplanationList {
	list := PodExplanationList{
		TypeMeta:             view.NewReportMeta("PodExplanationList"),
		Items:                []PodExplanation{},
		WorkloadsWithoutPods: explanations.Workloads,
	}
	for _, explanation := range explanations.Pods {
		list.Items = append(list.Items, f.newPodExplanation(explanation))
	}
	return list
}
