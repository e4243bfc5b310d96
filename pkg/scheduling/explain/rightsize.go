package explain

import (
	"fmt"
	"slices"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
)

// DescribeSizing returns a note for each container that right-sizing grants less than its limit. original has the
// containers' limits, target has the recommended budgets, and sized has the budgets that are granted. sized is below
// target only if target fits no card.
func DescribeSizing(original, target, sized *request.Request) []string {
	var notes []string
	for _, cardRequest := range slices.Compact(sized.ListCardRequests()) {
		container := cardRequest.Container
		budget := computeContainerBudget(sized, container)
		targetBudget := computeContainerBudget(target, container)
		limit := computeContainerBudget(original, container)
		switch {
		case budget < targetBudget:
			notes = append(notes, fmt.Sprintf("Container %q gets %s, because %s fits no card: "+
				"the budget is the largest that is free, and at least the last known requirement",
				container, budget, targetBudget))
		case budget < limit:
			notes = append(notes, fmt.Sprintf("Container %q gets the recommended %s, of its limit of %s",
				container, budget, limit))
		}
	}
	return notes
}

// computeContainerBudget returns a container's VRAM over all its cards, rounded up to a MiB. The container must exist.
func computeContainerBudget(podRequest *request.Request, container string) size.Bytes {
	cardRequests := podRequest.ListCardRequests()
	index := slices.IndexFunc(cardRequests, func(cardRequest request.CardRequest) bool {
		return cardRequest.Container == container
	})
	return (cardRequests[index].VRAM * size.Bytes(cardRequests[index].CardCount)).CeilMi()
}
