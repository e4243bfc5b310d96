package fleet

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
)

// defaultMaxPods is far above the kubelet's default, so that the cards are exhausted first.
const defaultMaxPods = 1024

// ToNodeObject returns the Node that a kubelet would register for n.
func (n *Node) ToNodeObject() *corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              n.CPU,
		corev1.ResourceMemory:           n.Memory,
		corev1.ResourcePods:             *resource.NewQuantity(int64(cmp.Or(n.MaxPods, defaultMaxPods)), resource.DecimalSI),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
	}
	labels := map[string]string{
		corev1.LabelHostname:   objectname.NodeLabelValue(n.Name),
		corev1.LabelOSStable:   "linux",
		corev1.LabelArchStable: "amd64",
	}
	isJetson := slices.ContainsFunc(n.Cards, func(card v1alpha1.Hardware) bool { return card.UnifiedMemory })
	if isJetson {
		labels[corev1.LabelArchStable] = "arm64"
	}
	maps.Copy(labels, n.Labels)
	return &corev1.Node{
		Name:   n.Name,
		Labels: labels,
		Spec:   corev1.NodeSpec{Taints: slices.Clone(n.Taints)},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity,
			NodeInfo:    corev1.NodeSystemInfo{KubeletVersion: "simulated"},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "Simulated"}},
		},
	}
}

// NewReadyConditions returns the conditions of a GPUCard that is schedulable.
func NewReadyConditions() []metav1.Condition {
	return []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
}

// NewGPUCards returns a Ready GPUCard for each card of nodes.
func NewGPUCards(nodes []Node) []v1alpha1.GPUCard {
	var cards []v1alpha1.GPUCard
	for _, node := range nodes {
		for _, hardware := range node.Cards {
			cards = append(cards, v1alpha1.GPUCard{
				Name:   objectname.ForCard(node.Name, hardware.Address),
				Labels: objectname.BuildCardLabels(node.Name, &hardware),
				Spec:   v1alpha1.GPUCardSpec{NodeName: node.Name},
				Status: v1alpha1.GPUCardStatus{
					Hardware:       &hardware,
					Power:          &v1alpha1.Power{IdleWatts: IdleWatts(hardware.Model)},
					SupportsResize: true,
					Conditions:     NewReadyConditions(),
				},
			})
		}
	}
	return cards
}
