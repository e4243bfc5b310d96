package planner

import (
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// roundToProfiles returns the shape of podRequest: a request that fits the same nodes at the same costs, and that is
// equal for budgets that take the same MIG profiles. It returns podRequest itself if the pod may use a shared card.
func roundToProfiles(
	podRequest *request.Request, cardClasses []*state.CardClass, isSelectorDecidedByClass bool,
) *request.Request {
	var selectedClasses []*state.CardClass
	for _, class := range cardClasses {
		if podRequest.Selector != nil && isSelectorDecidedByClass && !podRequest.Selector.Matches(class.Labels) {
			continue
		}
		if class.Geometry == nil {
			return podRequest
		}
		selectedClasses = append(selectedClasses, class)
	}

	shape := podRequest
	for _, cardRequest := range podRequest.ListCardRequests() {
		if cardRequest.Kind != request.KindSharedVRAM {
			continue
		}
		if budget := roundToProfile(cardRequest.VRAM, selectedClasses); budget != cardRequest.VRAM {
			shape = shape.WithBudget(cardRequest.Container, budget)
		}
	}
	return shape
}

// roundToProfile returns the largest budget that takes the same profile as budget in each of migClasses. If a class has
// no such profile it returns budget, on which the distance from that class depends.
func roundToProfile(budget size.Bytes, migClasses []*state.CardClass) size.Bytes {
	rounded := budget
	for index, class := range migClasses {
		profile := class.Geometry.FindSmallestProfile(budget)
		if profile == nil {
			return budget
		}
		if index == 0 || profile.VRAM < rounded {
			rounded = profile.VRAM
		}
	}
	return rounded
}
