package scoring

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	// maxMultiCardDemands bounds the number of multi-card demands in a model.
	maxMultiCardDemands = 8
	// maxScarcityPremium triples the value of VRAM that some pods cannot do without.
	maxScarcityPremium = 2

	// A pressure is the fraction of a supply that a demand is expected to consume before the cluster is full.
	// The exponents keep the premium and the bonus low until demand approaches supply.
	classPressureExponent     = 2
	multiCardPressureExponent = 4
	// pressureLevels is the resolution of a pressure. Rounding makes the model change less often.
	pressureLevels = 32
	// multiCardStandardDeviations is the safety margin on the number of multi-card pods, which are few and large.
	multiCardStandardDeviations = 3
	// turnoverStandardDeviations is the range, from minimum to maximum, of the number of running multi-card pods.
	turnoverStandardDeviations = 2 * multiCardStandardDeviations
	// minMultiCardSupply avoids a division by zero when no node fits a multi-card pod.
	minMultiCardSupply = 0.125
)

// constrainedDemand is the demand that only some card classes can satisfy.
type constrainedDemand struct {
	cardClasses []*state.CardClass
	// fraction is the part of all requested VRAM.
	fraction float64
}

// multiCardDemand is the pods that each need the same number of empty cards of the same classes, and the same CPU and
// memory, on one node.
type multiCardDemand struct {
	cardClasses   []*state.CardClass
	cardCount     int16
	hostResources request.Resources
	// vram is the VRAM that one pod is granted.
	vram float64
	// fraction is the part of all requested VRAM.
	fraction float64
	// bonusPerPod is added to the value of a node for each such pod that fits it.
	bonusPerPod float64
}

// countFittingPods returns how many of the pods fit a node with these empty cards and free resources.
func (d *multiCardDemand) countFittingPods(emptyCardCount int16, freeResources request.Resources) int64 {
	byCards := int64(emptyCardCount / d.cardCount)
	byCPU := freeResources.MilliCPU / max(1, d.hostResources.MilliCPU)
	byMemory := int64(freeResources.Memory / max(1, d.hostResources.Memory))
	return max(0, min(byCards, byCPU, byMemory))
}

// listConstrainedDemands groups the demands that fit fewer than cardClassCount classes by the classes that they fit.
func listConstrainedDemands(demands []demandClass, cardClassCount int) []constrainedDemand {
	totalVRAM := sumWeightedVRAM(demands)
	var groups []constrainedDemand
	for index := range demands {
		demand := &demands[index]
		if len(demand.cardClasses) == cardClassCount {
			continue
		}
		groupIndex := slices.IndexFunc(groups, func(group constrainedDemand) bool {
			return slices.Equal(group.cardClasses, demand.cardClasses)
		})
		if groupIndex < 0 {
			groupIndex = len(groups)
			groups = append(groups, constrainedDemand{cardClasses: demand.cardClasses})
		}
		groups[groupIndex].fraction += demand.weightedVRAM() / totalVRAM
	}
	return groups
}

// listMultiCardDemands groups the demands that need several empty cards, and returns the groups with the most VRAM.
func listMultiCardDemands(demands []demandClass) []multiCardDemand {
	totalVRAM := sumWeightedVRAM(demands)
	var groups []multiCardDemand
	for index := range demands {
		demand := &demands[index]
		if !needsMultipleEmptyCards(demand) {
			continue
		}
		cardCount := int16(demand.cardRequests[0].CardCount)
		groupIndex := slices.IndexFunc(groups, func(group multiCardDemand) bool {
			return group.cardCount == cardCount &&
				group.hostResources == demand.hostResources &&
				slices.Equal(group.cardClasses, demand.cardClasses)
		})
		if groupIndex < 0 {
			groupIndex = len(groups)
			groups = append(groups, multiCardDemand{
				cardClasses:   demand.cardClasses,
				cardCount:     cardCount,
				hostResources: demand.hostResources,
				vram:          demand.vram,
			})
		}
		groups[groupIndex].fraction += demand.weightedVRAM() / totalVRAM
	}
	slices.SortStableFunc(groups, func(a, b multiCardDemand) int { return cmp.Compare(b.fraction, a.fraction) })
	return groups[:min(len(groups), maxMultiCardDemands)]
}

// needsMultipleEmptyCards reports whether a container of the pods uses more than half of each of several cards, on
// every class that it fits.
func needsMultipleEmptyCards(demand *demandClass) bool {
	cardRequest := &demand.cardRequests[0]
	if cardRequest.CardCount < 2 || cardRequest.Kind == request.KindMIGInstance {
		return false
	}
	for _, class := range demand.cardClasses {
		if class.ComputeBudget(cardRequest) <= class.Capacity/2 {
			return false
		}
	}
	return true
}

// supply is the remaining capacity of a cluster.
type supply struct {
	usableVRAM float64
	// allocatedVRAM is the sum of the budgets of the running pods.
	allocatedVRAM float64
	// usableVRAMByClass is indexed by state.CardClass.Index.
	usableVRAMByClass []float64
	// multiCardPodCounts has the number of pods of each multi-card demand that fit.
	multiCardPodCounts [maxMultiCardDemands]float64
}

func (m *DemandModel) computeSupply(nodes []*state.NodeSnapshot) supply {
	result := supply{usableVRAMByClass: make([]float64, len(m.classes))}
	for _, node := range nodes {
		var nodeCapacity FreeCapacity
		for index := range node.Cards {
			card := &node.Cards[index]
			cardCapacity := m.ComputeCardCapacity(card, &state.Footprint{})
			result.usableVRAMByClass[card.Class.Index] += float64(cardCapacity.usableVRAM)
			result.allocatedVRAM += float64(card.BudgetedVRAM)
			nodeCapacity.Add(&cardCapacity, +1)
		}
		for index := range m.multiCardDemands {
			emptyCardCount := nodeCapacity.emptyCardCounts[index]
			podCount := m.multiCardDemands[index].countFittingPods(emptyCardCount, node.FreeResources)
			result.multiCardPodCounts[index] += float64(podCount)
		}
		result.usableVRAM += float64(nodeCapacity.usableVRAM)
	}
	return result
}

// withUpdatedScarcity returns the model with its premiums and bonuses set from pressure: the fraction of a supply that
// a demand is expected to consume before the cluster is full. If no rounded value changes, it returns m itself, which
// keeps cached costs valid.
func (m *DemandModel) withUpdatedScarcity(demands []constrainedDemand, nodes []*state.NodeSnapshot) *DemandModel {
	remaining := m.computeSupply(nodes)
	updated := *m
	updated.classes = slices.Clone(m.classes)
	updated.multiCardDemands = slices.Clone(m.multiCardDemands)

	for index, pressure := range m.computeClassPressures(demands, &remaining) {
		updated.classes[index].scarcityPremium = maxScarcityPremium * quantizePressure(pressure, classPressureExponent)
	}
	for index := range updated.multiCardDemands {
		demand := &updated.multiCardDemands[index]
		expectedPodCount := demand.fraction * remaining.usableVRAM / demand.vram
		// For Poisson arrivals, the standard deviation is the square root of the mean.
		maxPodCount := expectedPodCount + multiCardStandardDeviations*math.Sqrt(expectedPodCount)
		maxPodCount += m.computeTurnoverMargin(demand, remaining.allocatedVRAM)
		pressure := maxPodCount / max(remaining.multiCardPodCounts[index], minMultiCardSupply)
		demand.bonusPerPod = demand.vram * quantizePressure(pressure, multiCardPressureExponent)
	}

	hasSameBonuses := slices.EqualFunc(updated.multiCardDemands, m.multiCardDemands, func(a, b multiCardDemand) bool {
		return a.bonusPerPod == b.bonusPerPod
	})
	if hasSameBonuses && slices.Equal(updated.classes, m.classes) {
		return m
	}
	return &updated
}

// computeTurnoverMargin returns for how many more pods of demand capacity must stay free during consolidation. The number
// of running pods with its card count varies, and a node that small pods take at a minimum does not drain by the next
// maximum, because consolidation keeps it full.
func (m *DemandModel) computeTurnoverMargin(demand *multiCardDemand, allocatedVRAM float64) float64 {
	var runningPodCount float64
	for index := range m.multiCardDemands {
		if other := &m.multiCardDemands[index]; other.cardCount == demand.cardCount {
			runningPodCount += other.fraction * allocatedVRAM / other.vram
		}
	}
	return m.consolidationWeight * turnoverStandardDeviations * math.Sqrt(runningPodCount)
}

// computeClassPressures returns the pressure of demands on each card class.
func (m *DemandModel) computeClassPressures(demands []constrainedDemand, remaining *supply) []float64 {
	pressures := make([]float64, len(m.classes))
	for _, demand := range demands {
		// Starting from one card keeps the pressure finite when the classes are full.
		availableVRAM := float64(m.maxCapacity)
		for _, class := range demand.cardClasses {
			availableVRAM += remaining.usableVRAMByClass[class.Index]
		}
		for _, class := range demand.cardClasses {
			pressures[class.Index] += demand.fraction * remaining.usableVRAM / availableVRAM
		}
	}
	return pressures
}

// quantizePressure returns min(1, pressure)^exponent, rounded to a multiple of 1/pressureLevels.
func quantizePressure(pressure, exponent float64) float64 {
	return math.Round(math.Pow(min(1, pressure), exponent)*pressureLevels) / pressureLevels
}
