package admission

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// cardInputs is the data of a responding card from which its capacity is computed.
type cardInputs struct {
	hardware *v1alpha1.Hardware
	// configuredVRAM is the GPUCard's spec.vram, or nil.
	configuredVRAM *resource.Quantity
}

// SetCards replaces the cards that grants are validated against with the responding cards of inventory. settings is
// keyed by GPUCard name.
func (m *Manager) SetCards(inventory *model.Inventory, settings map[string]model.Settings) {
	m.mu.Lock()
	defer m.mu.Unlock()
	oldCards := m.cards
	m.cards = map[string]cardInputs{}
	for cardName, card := range inventory.Cards {
		if card.IsResponding() {
			m.cards[cardName] = cardInputs{hardware: card.Hardware, configuredVRAM: settings[cardName].VRAM}
			m.updateCardLocked(cardName)
		}
	}
	for cardName := range oldCards {
		if _, exists := m.cards[cardName]; !exists {
			m.cluster.RemoveCard(cardName)
		}
	}
}

// SetIdleWatts sets the measured idle power of a card, which the power estimates of its snapshot depend on.
func (m *Manager) SetIdleWatts(cardName string, idleWatts int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.idleWatts[cardName] = idleWatts
	if _, exists := m.cards[cardName]; exists {
		m.updateCardLocked(cardName)
	}
}

// FindCard returns an immutable snapshot of a card and its allocations, or nil if the card does not respond.
func (m *Manager) FindCard(cardName string) *state.CardSnapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.cluster.Node(m.nodeName).FindCard(cardName)
}

func (m *Manager) updateCardLocked(cardName string) {
	inputs := m.cards[cardName]
	m.cluster.SetCard(&v1alpha1.GPUCard{
		Name: cardName,
		Spec: v1alpha1.GPUCardSpec{NodeName: m.nodeName, VRAM: inputs.configuredVRAM},
		Status: v1alpha1.GPUCardStatus{
			Hardware: inputs.hardware,
			Power:    &v1alpha1.Power{IdleWatts: m.idleWatts[cardName]},
		},
	})
}
