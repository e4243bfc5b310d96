package accesspolicy

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestDecide(t *testing.T) {
	type testCard struct {
		vendor      v1alpha1.Vendor
		readyReason string
		isObserved  bool
	}
	readyCard := testCard{vendor: v1alpha1.VendorNVIDIA, readyReason: v1alpha1.ReasonServing}
	unreadyCard := testCard{vendor: v1alpha1.VendorNVIDIA, readyReason: v1alpha1.ReasonAgentSilent}
	testCases := map[string]struct {
		cards []testCard
		// pluginGPUCount is the node's capacity of nvidia.com/gpu.
		pluginGPUCount int64
		expected       Decision
	}{
		"ready card":                        {cards: []testCard{readyCard}, expected: Enforce},
		"one ready and one unready card":    {cards: []testCard{readyCard, unreadyCard}, expected: Enforce},
		"no ready card":                     {cards: []testCard{unreadyCard}, expected: KeepCurrent},
		"no card":                           {expected: KeepCurrent},
		"device plugin that is restarting":  {cards: []testCard{readyCard}, pluginGPUCount: 1, expected: Allow},
		"device plugin and an unready card": {cards: []testCard{unreadyCard}, pluginGPUCount: 1, expected: Allow},
		"only an Intel card": {
			cards:    []testCard{{vendor: v1alpha1.VendorIntel, readyReason: v1alpha1.ReasonServing}},
			expected: KeepCurrent,
		},
		"DRA driver on one card": {
			cards:    []testCard{readyCard, {vendor: v1alpha1.VendorNVIDIA, readyReason: v1alpha1.ReasonOtherAllocator}},
			expected: Allow,
		},
		"observed NVIDIA card": {
			cards:    []testCard{readyCard, {vendor: v1alpha1.VendorNVIDIA, readyReason: v1alpha1.ReasonServing, isObserved: true}},
			expected: Allow,
		},
		"observed Intel card": {
			cards:    []testCard{readyCard, {vendor: v1alpha1.VendorIntel, readyReason: v1alpha1.ReasonServing, isObserved: true}},
			expected: Enforce,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			node := &corev1.Node{}
			node.Status.Capacity = corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(testCase.pluginGPUCount, resource.DecimalSI)}
			cards := map[string]*v1alpha1.GPUCard{}
			settings := map[string]model.Settings{}
			for i, card := range testCase.cards {
				ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: card.readyReason}
				if card.readyReason == v1alpha1.ReasonServing {
					ready.Status = metav1.ConditionTrue
				}
				cardName := fmt.Sprint("card-", i)
				cards[cardName] = &v1alpha1.GPUCard{Status: v1alpha1.GPUCardStatus{
					Hardware:   &v1alpha1.Hardware{Vendor: card.vendor},
					Conditions: []metav1.Condition{ready},
				}}
				settings[cardName] = model.Settings{Observe: card.isObserved}
			}

			RequireNoError(t, CheckValue("the decision", Decide(node, cards, settings), testCase.expected))
		})
	}
}

func TestRequiresGrant(t *testing.T) {
	testCases := map[string]struct {
		decisions []Decision
		namespace string
		expected  bool
	}{
		"no decision yet":          {namespace: "default"},
		"enforced":                 {decisions: []Decision{Enforce}, namespace: "default", expected: true},
		"enforced, then unknown":   {decisions: []Decision{Enforce, KeepCurrent}, namespace: "default", expected: true},
		"enforced, then allowed":   {decisions: []Decision{Enforce, Allow}, namespace: "default"},
		"system namespace":         {decisions: []Decision{Enforce}, namespace: "kube-system"},
		"GPU Operator's namespace": {decisions: []Decision{Enforce}, namespace: "gpu-operator"},
		"extra namespace":          {decisions: []Decision{Enforce}, namespace: "monitoring"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			policy := New([]string{"monitoring"}, false)
			for _, decision := range testCase.decisions {
				policy.Apply(decision)
			}

			RequireNoError(t, CheckValue("the result", policy.RequiresGrant(testCase.namespace), testCase.expected))
		})
	}
}

func TestDecideWithOtherDevicePlugins(t *testing.T) {
	expectedByResource := map[corev1.ResourceName]Decision{
		"aliyun.com/gpu-mem":     Allow,
		"volcano.sh/vgpu-number": Allow,
		"gpu.intel.com/i915":     KeepCurrent,
		"amd.com/gpu":            KeepCurrent,
		"example.com/nic":        KeepCurrent,
	}
	for resourceName, expected := range expectedByResource {
		t.Run(string(resourceName), func(t *testing.T) {
			node := &corev1.Node{Status: corev1.NodeStatus{Capacity: corev1.ResourceList{resourceName: resource.MustParse("1")}}}
			RequireNoError(t, CheckValue("the decision", Decide(node, nil, nil), expected))
		})
	}
}
