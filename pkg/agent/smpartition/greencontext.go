package smpartition

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
)

// warnAboutGreenContexts records one event on each deadline-bound pod that shares a card whose partitions are Green
// Contexts. Only the programs themselves keep to such partitions.
func (m *Manager) warnAboutGreenContexts(cards map[string]*model.Card, tenants []model.Tenant) {
	exposedPods := sets.New[types.UID]()
	for cardName, card := range cards {
		if !card.IsResponding() || card.Hardware.SMs.Mechanism != v1alpha1.SMMechanismGreenContext {
			continue
		}
		cardTenants := listTenantsOnCard(cardName, tenants)
		if len(cardTenants) < 2 {
			continue
		}
		for _, tenant := range cardTenants {
			podUID := tenant.Record.PodUID
			if !tenant.Record.DeadlineBound || exposedPods.Has(podUID) {
				continue
			}
			exposedPods.Insert(podUID)
			if !m.warnedPods.Has(podUID) {
				m.opts.RecordEvent(newGreenContextEvent(tenant, cardName))
			}
		}
	}
	m.warnedPods = exposedPods
}

func newGreenContextEvent(tenant model.Tenant, cardName string) model.PodEvent {
	return model.PodEvent{
		Pod:    types.NamespacedName{Namespace: tenant.Namespace, Name: tenant.Name},
		PodUID: tenant.Record.PodUID,
		Type:   corev1.EventTypeWarning,
		Reason: v1alpha1.EventSMsUnenforced,
		Message: fmt.Sprintf("The pod shares card %s, which cannot enforce SM partitions: each pod must create its own "+
			"Green Context, and the GPU may still time-slice between pods. Request the whole card to avoid both", cardName),
	}
}
