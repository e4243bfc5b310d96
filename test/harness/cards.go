package harness

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/test/fixture"
)

// GetCard returns the GPUCard with the given name.
func (c *Cluster) GetCard(name string) *v1alpha1.GPUCard {
	c.t.Helper()
	var card v1alpha1.GPUCard
	c.RequireNoError(c.Client.Get(c.Context(), client.ObjectKey{Name: name}, &card))
	return &card
}

// ListCards returns all GPUCards.
func (c *Cluster) ListCards() []v1alpha1.GPUCard {
	c.t.Helper()
	var cards v1alpha1.GPUCardList
	c.RequireNoError(c.Client.List(c.Context(), &cards))
	return cards.Items
}

// WaitForCardCondition waits until a GPUCard exists and its condition of type conditionType, formatted as
// "<status> <reason>: <message>", contains all substrings.
func (c *Cluster) WaitForCardCondition(cardName, conditionType string, substrings ...string) {
	c.t.Helper()
	c.WaitUntil(func() error {
		for _, card := range c.ListCards() {
			condition := meta.FindStatusCondition(card.Status.Conditions, conditionType)
			if card.Name == cardName && condition != nil {
				summary := fmt.Sprintf("%s %s: %s", condition.Status, condition.Reason, condition.Message)
				return fixture.CheckContains(summary, substrings...)
			}
		}
		return fmt.Errorf("card %s has no %s condition", cardName, conditionType)
	})
}
