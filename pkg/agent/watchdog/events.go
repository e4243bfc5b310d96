package watchdog

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
)

// warnOfUngrantedUsageLocked sends each tenant of a card one event that names the largest user without a grant.
func (m *Manager) warnOfUngrantedUsageLocked(cardName string, card *cardState, sample model.UsageSample) {
	for _, tenant := range m.opts.Admission.ListTenants() {
		podUID := tenant.Record.PodUID
		if card.warnedPodUIDs.Has(podUID) || !tenant.HasGrantOn(cardName) {
			continue
		}
		card.warnedPodUIDs.Insert(podUID)
		message := fmt.Sprintf("Card %s is overcommitted, so allocations within this pod's budget may fail: %s",
			cardName, describeUngrantedUsage(sample))
		m.opts.RecordEvent(newWarning(tenant, v1alpha1.ReasonUngrantedUse, message))
	}
}

// warnExposedTenants sends an event that names violator to each other pod on a card that had unused budget in sample.
// A pod that used its whole budget has lost nothing.
func (m *Manager) warnExposedTenants(
	cardName string, violator violation, budgets map[types.UID]size.Bytes, sample model.UsageSample,
) {
	message := fmt.Sprintf("Allocations within this pod's budget on card %s may have failed or been evicted, "+
		"because container %q of pod %s used %s against a budget of %s; that container is being stopped",
		cardName, violator.Container, violator.Pod, violator.VRAM.CeilString(), violator.Budget.FloorString())
	usageByPod := sumUsageByPod(sample.Containers)
	for _, tenant := range m.opts.Admission.ListTenants() {
		podUID := tenant.Record.PodUID
		if podUID != violator.PodUID && tenant.HasSandbox() && usageByPod[podUID] < budgets[podUID] {
			m.opts.RecordEvent(newWarning(tenant, v1alpha1.EventNeighborOverBudget, message))
		}
	}
}

func newWarning(tenant model.Tenant, reason, message string) model.PodEvent {
	return model.PodEvent{
		Pod:     types.NamespacedName{Namespace: tenant.Namespace, Name: tenant.Name},
		PodUID:  tenant.Record.PodUID,
		Type:    corev1.EventTypeWarning,
		Reason:  reason,
		Message: message,
	}
}
