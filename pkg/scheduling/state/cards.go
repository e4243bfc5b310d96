package state

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/policy"
)

// SetPolicies replaces all GPUPolicies, and returns the sorted names of the nodes whose cards changed as a result.
func (c *Cluster) SetPolicies(policies []v1alpha1.GPUPolicy) (changedNodes []string) {
	policySet := policy.NewSet(policies)
	if reflect.DeepEqual(policySet, c.policies) {
		// The status of a policy changes with every new card, and visiting all cards each time would take quadratic time.
		return nil
	}
	c.policies = policySet
	for _, card := range c.cards {
		if changed := c.storeCard(*card); changed {
			changedNodes = append(changedNodes, card.NodeName)
		}
	}
	slices.Sort(changedNodes)
	return slices.Compact(changedNodes)
}

// SetCard adds or updates a card, and returns the name of its node. It returns an empty string instead if no field that
// scheduling reads has changed, as when the controller updates status.tenants.
func (c *Cluster) SetCard(object *v1alpha1.GPUCard) (freedNode string) {
	if changed := c.storeCard(newCard(object)); changed {
		return object.Spec.NodeName
	}
	return ""
}

// RemoveCard removes a card. Its allocations remain on the node, and are charged again if the card is added back.
func (c *Cluster) RemoveCard(name string) {
	card := c.cards[name]
	if card == nil {
		return
	}
	delete(c.cards, name)
	c.countCard(card, -1)
	entry := c.editNode(card.NodeName)
	entry.cards = slices.DeleteFunc(entry.cards, func(other *Card) bool { return other == card })
	entry.hasCurrentTopology = false
}

// storeCard applies the current policies and classes to card, and stores it unless it equals the stored card.
func (c *Cluster) storeCard(card Card) (changed bool) {
	c.applyPolicies(&card)
	card.Class = c.classes.getOrCreate(&card)
	if reflect.DeepEqual(c.cards[card.Name], &card) {
		return false
	}

	c.RemoveCard(card.Name)
	c.cards[card.Name] = &card
	c.countCard(&card, +1)
	entry := c.editNode(card.NodeName)
	index, _ := slices.BinarySearchFunc(entry.cards, card.Name, func(other *Card, name string) int {
		return cmp.Compare(other.Name, name)
	})
	entry.cards = slices.Insert(entry.cards, index, &card)
	entry.hasCurrentTopology = false
	return true
}

// applyPolicies sets the fields of card that depend on GPUPolicies.
func (c *Cluster) applyPolicies(card *Card) {
	card.Settings = c.policies.ResolveSettings(card.Labels)
	if len(card.migProfiles) > 0 {
		cached := c.geometries.getOrCreate(card.migProfiles, card.Settings.MIGProfiles, card.ForeignInstances)
		card.migProfiles = cached.profiles
		card.Geometry = cached.geometry
		card.GeometryErr = cached.err
	}
	if card.GeometryErr != nil {
		card.NotReadyMessage = card.GeometryErr.Error()
	}
}

// countCard adds card to the indexes if delta is +1, and removes it if delta is -1.
func (c *Cluster) countCard(card *Card, delta int) {
	c.classes.countLabels(card, delta)
	for _, workloadKey := range card.Power.ExcludedWorkloads {
		c.excludedWorkloads.add(workloadKey, delta)
	}
}
