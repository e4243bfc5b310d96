package accesspolicy

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/gpuoperator"
)

// Decision is what the cluster's state implies for the access policy of a node.
type Decision int

const (
	// KeepCurrent means that it is unknown whether Berth alone allocates the cards, as it is while none is Ready.
	KeepCurrent Decision = iota
	// Enforce means that Berth alone allocates the node's NVIDIA cards, and enforces budgets on all of them.
	Enforce
	// Allow means that the node has another allocator, or an NVIDIA card that Berth only observes.
	Allow
)

// Decide returns the Decision for node. cards and settings describe the node's GPUCards, and are keyed by name.
func Decide(node *corev1.Node, cards map[string]*v1alpha1.GPUCard, settings map[string]model.Settings) Decision {
	// A device plugin passes its allocations in NVIDIA_VISIBLE_DEVICES. Unlike the allocatable resources, the capacity
	// stays above zero while the plugin restarts.
	if gpuoperator.HasNVIDIAResources(node.Status.Capacity) || hasThirdPartyGPUResources(node.Status.Capacity) {
		return Allow
	}
	decision := KeepCurrent
	for cardName, card := range cards {
		if card.Status.Hardware == nil || card.Status.Hardware.Vendor != v1alpha1.VendorNVIDIA {
			continue
		}
		// Only the controller reads ResourceSlices. It reports a DRA driver through the Ready condition.
		ready := meta.FindStatusCondition(card.Status.Conditions, v1alpha1.ConditionReady)
		hasOtherAllocator := ready != nil && ready.Reason == v1alpha1.ReasonOtherAllocator
		if hasOtherAllocator || settings[cardName].Observe {
			return Allow
		}
		if ready != nil && ready.Status == metav1.ConditionTrue {
			decision = Enforce
		}
	}
	return decision
}

// hasThirdPartyGPUResources reports whether capacity has a resource, such as aliyun.com/gpu-mem, of a device plugin that
// may allocate NVIDIA cards under another name.
func hasThirdPartyGPUResources(capacity corev1.ResourceList) bool {
	for name, quantity := range capacity {
		domain, _, _ := strings.Cut(string(name), "/")
		isOtherVendor := strings.HasSuffix(domain, "intel.com") || strings.HasSuffix(domain, "amd.com")
		if strings.Contains(string(name), "gpu") && !isOtherVendor && domain != "berth.sh" && quantity.Sign() > 0 {
			return true
		}
	}
	return false
}
