package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// cardConverter turns GPUCards into card entries, and collects what they cannot express.
type cardConverter struct {
	models   map[string]modelSpec
	warnings sets.Set[string]
}

// FindVRAM returns the memory size of card, or 0 if its hardware or size is unknown.
func FindVRAM(card *v1alpha1.GPUCard) size.Bytes {
	if card.Status.Hardware == nil {
		return 0
	}
	return size.FromCard(card)
}

// convertCards returns one entry for each set of identical cards among those of one node.
func (c cardConverter) convertCards(cards []*v1alpha1.GPUCard) []exportedCard {
	type linkGroup struct {
		entry exportedCard
		name  string
	}
	var groups []linkGroup
	groupSizes := map[linkGroup]int{}
	for _, card := range slices.SortedFunc(slices.Values(cards), func(a, b *v1alpha1.GPUCard) int { return cmp.Compare(a.Name, b.Name) }) {
		if FindVRAM(card) < size.Mi {
			c.warnings.Insert(fmt.Sprintf("GPUCard %s is left out, because its size is unknown", card.Name))
			continue
		}
		group := linkGroup{entry: c.convertCard(card), name: card.Status.Hardware.Topology.LinkGroup}
		if groupSizes[group] == 0 {
			groups = append(groups, group)
		}
		groupSizes[group]++
	}

	var entries []exportedCard
	counts := map[exportedCard]int{}
	for _, group := range groups {
		entry := group.entry
		if group.name != "" && groupSizes[group] > 1 {
			entry.LinkGroupSize = groupSizes[group]
		}
		if counts[entry] == 0 {
			entries = append(entries, entry)
		}
		counts[entry] += groupSizes[group]
	}
	for index, entry := range entries {
		if counts[entry] > 1 {
			entries[index].Count = counts[entry]
		}
	}
	return entries
}

// convertCard returns the entry of one card, without a count or a link group size.
func (c cardConverter) convertCard(card *v1alpha1.GPUCard) exportedCard {
	hardware := card.Status.Hardware
	entry := exportedCard{Model: hardware.Model}
	if len(hardware.MIGProfiles) > 0 {
		if model := c.findMIGModel(hardware); model != "" {
			return exportedCard{Model: model, MIG: true}
		}
		c.warnings.Insert(fmt.Sprintf("model %s is exported without MIG mode, because no built-in model has its profiles", hardware.Model))
	}
	spec, isBuiltIn := c.models[hardware.Model]
	if !isBuiltIn {
		entry.Vendor = hardware.Vendor
		c.warnings.Insert(fmt.Sprintf("model %s is not built in, so only its vendor and VRAM are exported", hardware.Model))
	}
	if vram := FindVRAM(card); vram != spec.vram {
		entry.VRAM = vram.ExactString()
	}
	return entry
}

// findMIGModel returns the card's own model if that is built in, or else one whose profiles the card has, or "".
func (c cardConverter) findMIGModel(hardware *v1alpha1.Hardware) string {
	if c.models[hardware.Model].migProfiles != nil {
		return hardware.Model
	}
	profileNames := sets.New[string]()
	for _, profile := range hardware.MIGProfiles {
		profileNames.Insert(profile.Name)
	}
	candidates := slices.DeleteFunc(slices.Sorted(maps.Keys(c.models)), func(model string) bool {
		profiles := c.models[model].migProfiles
		return profiles == nil ||
			slices.ContainsFunc(profiles, func(profile v1alpha1.MIGProfile) bool { return !profileNames.Has(profile.Name) })
	})
	if len(candidates) == 0 {
		return ""
	}
	// The A100 and the H100 have profiles of the same names.
	index := slices.IndexFunc(candidates, func(model string) bool { return lookupComputeCapability(model) == hardware.ComputeCapability })
	model := candidates[max(0, index)]
	c.warnings.Insert(fmt.Sprintf("model %s is exported as %s, which has the same MIG profiles", hardware.Model, model))
	return model
}
