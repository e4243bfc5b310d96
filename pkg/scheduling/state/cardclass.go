package state

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
)

// maxLabelValueCount is the maximum number of distinct values of a label that card classes may differ by.
const maxLabelValueCount = 32

// CardClass is a set of cards that, when empty, satisfy the same requests. It is immutable.
type CardClass struct {
	// Index is the position of the class in Cluster.CardClasses.
	Index int
	// Labels has only the labels that classes differ by; see Cluster.ClassifyCardsBy.
	Labels labels.Set
	// Capacity is the maximum sum of budgets on a card that no unmanaged process uses.
	Capacity size.Bytes
	// Geometry is nil unless the cards are in MIG mode.
	Geometry *mig.Geometry
}

// ComputeBudget returns the VRAM that cardRequest is granted on an empty card of the class, or 0 if it does not fit.
func (c *CardClass) ComputeBudget(cardRequest *request.CardRequest) size.Bytes {
	if cardRequest.IsBurstable() && (c.Geometry != nil || cardRequest.BurstLimit > c.Capacity) {
		return 0
	}
	if c.Geometry != nil {
		profile := cardRequest.SelectProfile(c.Geometry)
		if profile == nil || !profile.Allowed || cardRequest.CardCount != 1 {
			return 0
		}
		return profile.VRAM
	}
	if cardRequest.Kind == request.KindWholeCard {
		return c.Capacity
	}
	if cardRequest.VRAM > c.Capacity {
		return 0
	}
	return cardRequest.VRAM
}

type cardClassKey struct {
	labels   string
	capacity size.Bytes
	geometry *mig.Geometry
}

// cardClassIndex has every class that a card has belonged to. Classes are never removed, so indexes stay valid.
type cardClassIndex struct {
	all   []*CardClass
	byKey map[cardClassKey]*CardClass
	// labelValues counts, for each label key, the cards that have each value.
	labelValues map[string]counter[string]
	// classLabelKeys are the labels that classes differ by. Using every label, such as an asset tag, would create one
	// class per card.
	classLabelKeys sets.Set[string]
}

func newCardClassIndex() cardClassIndex {
	return cardClassIndex{
		byKey:          map[cardClassKey]*CardClass{},
		labelValues:    map[string]counter[string]{},
		classLabelKeys: sets.New(v1alpha1.LabelVendor, v1alpha1.LabelModel, v1alpha1.LabelMIG),
	}
}

// getOrCreate returns the class of card.
func (i *cardClassIndex) getOrCreate(card *Card) *CardClass {
	classLabels := maps.Clone(card.Labels)
	maps.DeleteFunc(classLabels, func(key, _ string) bool { return !i.classLabelKeys.Has(key) })
	key := cardClassKey{
		labels:   classLabels.String(),
		capacity: max(0, card.VRAM-max(card.Settings.Reserved, minReservedVRAM)),
		geometry: card.Geometry,
	}
	if class := i.byKey[key]; class != nil {
		return class
	}
	class := &CardClass{Index: len(i.all), Labels: classLabels, Capacity: key.capacity, Geometry: key.geometry}
	i.all = append(i.all, class)
	i.byKey[key] = class
	return class
}

// countLabels adds the labels of card to labelValues if delta is +1, and removes them if delta is -1.
func (i *cardClassIndex) countLabels(card *Card, delta int) {
	for key, value := range card.Labels {
		if i.labelValues[key] == nil {
			i.labelValues[key] = counter[string]{}
		}
		i.labelValues[key].add(value, delta)
		if len(i.labelValues[key]) == 0 {
			delete(i.labelValues, key)
		}
	}
}

// canClassifyBy reports whether some card has the label, and the label has few enough values to split classes by.
func (i *cardClassIndex) canClassifyBy(labelKey string) bool {
	valueCount := len(i.labelValues[labelKey])
	return labelKey != v1alpha1.LabelNode && valueCount > 0 && valueCount <= maxLabelValueCount
}

// CardClasses returns all card classes. The slice only grows.
func (c *Cluster) CardClasses() []*CardClass {
	return c.classes.all
}

// ClassifyCardsBy splits the card classes by the labels that selector uses. It reports whether a card's class then
// determines whether selector matches the card.
func (c *Cluster) ClassifyCardsBy(selector labels.Selector) (isDecidedByClass bool) {
	requirements, _ := selector.Requirements()
	isDecidedByClass = true
	for index := range requirements {
		key := requirements[index].Key()
		if c.classes.classLabelKeys.Has(key) {
			continue
		}
		if !c.classes.canClassifyBy(key) {
			isDecidedByClass = false
			continue
		}
		c.classes.classLabelKeys.Insert(key)
		// Sorting makes the indexes of the new classes deterministic.
		for _, name := range slices.Sorted(maps.Keys(c.cards)) {
			c.storeCard(*c.cards[name])
		}
	}
	return isDecidedByClass
}
