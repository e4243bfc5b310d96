package plan

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
)

// maxWeight is the exclusive upper bound of a weight, which keeps the simulation's sums finite.
const maxWeight = 1e12

// parseMix parses the entries of --mix, each of the form BUDGET[=WEIGHT].
func parseMix(entries []string, simulation *simulate.CatalogSimulation) ([]simulate.Demand, error) {
	var mix []simulate.Demand
	for _, entry := range entries {
		budgetText, weightText, _ := strings.Cut(entry, "=")
		weight, err := parseWeight(weightText)
		if err != nil {
			return nil, fmt.Errorf("--mix %q: %w", entry, err)
		}
		vram, err := parseBudget(strings.TrimSpace(budgetText), simulation)
		if err != nil {
			return nil, fmt.Errorf("--mix %q: %w", entry, err)
		}
		mix = append(mix, simulate.Demand{VRAM: vram, Weight: weight})
	}
	return mix, nil
}

// parseWeight parses a positive number below maxWeight. An empty text is the weight 1.
func parseWeight(text string) (float64, error) {
	if text == "" {
		return 1, nil
	}
	weight, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	// The condition is false for NaN.
	if err == nil && weight > 0 && weight < maxWeight {
		return weight, nil
	}
	return 0, errors.New("the weight must be a positive number, as in 8Gi=5")
}

// parseBudget parses a quantity, or the name of a MIG profile.
func parseBudget(text string, simulation *simulate.CatalogSimulation) (size.Bytes, error) {
	if quantity, err := size.ParseQuantity(text); err == nil {
		vram := size.FromQuantity(&quantity)
		if vram < size.Mi {
			return 0, errors.New("the budget is less than 1Mi; write the unit, as in 8Gi")
		}
		return vram, nil
	}
	vram, err := simulation.FindProfileVRAM(text)
	if err != nil {
		return 0, fmt.Errorf("the budget is not a size such as 8Gi, and %w", err)
	}
	return vram, nil
}

// deriveMix returns the budgets of the workloads, weighted by their replicas.
func deriveMix(workloads []simulate.Workload, simulation *simulate.CatalogSimulation) ([]simulate.Demand, error) {
	var mix []simulate.Demand
	for _, workload := range workloads {
		podRequest, err := request.ParseOrEmpty(workload.Pod)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", workload.Name, err)
		}
		for _, cardRequest := range podRequest.ListPeakCardRequests() {
			vram, err := findRequestedVRAM(&cardRequest, simulation)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", workload.Name, err)
			}
			switch {
			case workload.Replicas == simulate.EveryNode:
				mix = append(mix, simulate.Demand{VRAM: vram, Weight: 1})
			case workload.Replicas > 0:
				mix = append(mix, simulate.Demand{VRAM: vram, Weight: float64(workload.Replicas)})
			}
		}
	}
	if len(mix) == 0 {
		return nil, errors.New("a comparison needs demand: specify --mix, or manifests that request cards")
	}
	return mix, nil
}

func findRequestedVRAM(cardRequest *request.CardRequest, simulation *simulate.CatalogSimulation) (size.Bytes, error) {
	switch cardRequest.Kind {
	case request.KindMIGInstance:
		return simulation.FindProfileVRAM(cardRequest.Profile)
	case request.KindWholeCard:
		return 0, errors.New("a request for whole cards has no size to compare catalogs by; specify --mix")
	default:
		return cardRequest.VRAM, nil
	}
}
