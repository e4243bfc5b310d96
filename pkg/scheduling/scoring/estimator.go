package scoring

import (
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	// The model is rebuilt when the number of observed requests has grown by 1/rebuildGrowthDivisor, or by
	// maxRequestsBetweenRebuilds.
	rebuildGrowthDivisor       = 4
	maxRequestsBetweenRebuilds = 512
	// A scarcity update reads every node. It runs after one request per nodesPerScarcityRequest nodes, which keeps its
	// amortized cost per pod independent of the size of the cluster.
	nodesPerScarcityRequest = 64

	// DemandModel.modelWeight is half of maxModelWeight after modelWeightHalfCount requests. The maximum is below 1,
	// so that best fit breaks ties in the fragment value tables.
	modelWeightHalfCount = 2
	maxModelWeight       = 0.99
	// DemandModel.emptyCardWeight is half of initialEmptyCardWeight after emptyCardWeightHalfCount requests.
	emptyCardWeightHalfCount = 100
	initialEmptyCardWeight   = 0.25
)

// DemandEstimator builds DemandModels from observed requests. It is not safe for concurrent use.
type DemandEstimator struct {
	history            requestHistory
	model              *DemandModel
	constrainedDemands []constrainedDemand

	// requestCountAtRebuild and requestCountAtScarcityUpdate are earlier values of history.requestCount.
	requestCountAtRebuild        int
	requestCountAtScarcityUpdate int
	// terminatedCountAtRebuild is an earlier value of state.Cluster.TerminatedTenantCount.
	terminatedCountAtRebuild int
}

// NewDemandEstimator returns an estimator that has observed no requests.
func NewDemandEstimator() *DemandEstimator {
	return &DemandEstimator{history: newRequestHistory(), model: &DemandModel{}}
}

// ObserveRequest counts the request of a pod, whether or not the pod fits.
func (e *DemandEstimator) ObserveRequest(podRequest *request.Request) {
	if podRequest.CardRequestCount() > 0 {
		e.history.addRequest(podRequest)
	}
}

// UpdateModel returns the current model. It returns the same pointer for as long as costs that were computed from
// that model remain valid.
func (e *DemandEstimator) UpdateModel(cluster *state.Cluster) *DemandModel {
	requestCount := e.history.requestCount
	newRequestCount := requestCount - e.requestCountAtRebuild
	rebuildThreshold := min(e.requestCountAtRebuild/rebuildGrowthDivisor, maxRequestsBetweenRebuilds)
	shouldRebuild := newRequestCount > rebuildThreshold || len(cluster.CardClasses()) != len(e.model.classes)
	if shouldRebuild {
		newTerminatedCount := cluster.TerminatedTenantCount() - e.terminatedCountAtRebuild
		turnover := min(1, float64(newTerminatedCount)/float64(max(1, newRequestCount)))
		e.rebuildModel(cluster, turnover)
		e.requestCountAtRebuild = requestCount
		e.terminatedCountAtRebuild = cluster.TerminatedTenantCount()
	}

	nodes := cluster.Nodes()
	hasScarceDemand := len(e.constrainedDemands) > 0 || len(e.model.multiCardDemands) > 0
	isScarcityStale := requestCount-e.requestCountAtScarcityUpdate > len(nodes)/nodesPerScarcityRequest
	if hasScarceDemand && (shouldRebuild || isScarcityStale) {
		e.model = e.model.withUpdatedScarcity(e.constrainedDemands, nodes)
		e.requestCountAtScarcityUpdate = requestCount
	}
	return e.model
}

// rebuildModel replaces the model. turnover is the ratio of recent terminations to recent requests, from 0 to 1.
func (e *DemandEstimator) rebuildModel(cluster *state.Cluster, turnover float64) {
	cardClasses := cluster.CardClasses()
	demands := e.history.listDemandClasses(cardClasses)
	var totalWeight float64
	for index := range demands {
		totalWeight += demands[index].weight
	}
	model := &DemandModel{
		classes:          make([]classModel, len(cardClasses)),
		modelWeight:      maxModelWeight * totalWeight / (totalWeight + modelWeightHalfCount),
		emptyCardWeight:  initialEmptyCardWeight * emptyCardWeightHalfCount / (totalWeight + emptyCardWeightHalfCount),
		hostRatios:       computeHostRatios(demands),
		multiCardDemands: listMultiCardDemands(demands),
	}
	model.consolidationWeight = computeConsolidationWeight(turnover, totalWeight, cluster.Nodes())

	cuttingStockWeight := maxCuttingStockWeight - turnoverPenalty*turnover - cuttingStockReduction*model.consolidationWeight
	budgetWeights := sumBudgetWeights(demands)
	tablesByCapacity := map[size.Bytes]*fragmentValueTable{}
	for index, class := range cardClasses {
		if _, exists := tablesByCapacity[class.Capacity]; !exists && class.Geometry == nil {
			tablesByCapacity[class.Capacity] = newFragmentValueTable(class.Capacity, budgetWeights, cuttingStockWeight)
		}
		model.classes[index].fragmentValues = tablesByCapacity[class.Capacity]
		model.maxCapacity = max(model.maxCapacity, class.Capacity)
	}
	for index := range model.multiCardDemands {
		for _, class := range model.multiCardDemands[index].cardClasses {
			model.classes[class.Index].satisfiesDemand[index] = 1
		}
	}

	e.model = model
	e.constrainedDemands = listConstrainedDemands(demands, len(cardClasses))
}

// sumBudgetWeights returns how often each budget on a shared card has been requested.
func sumBudgetWeights(demands []demandClass) map[size.Bytes]float64 {
	weights := map[size.Bytes]float64{}
	for index := range demands {
		for _, cardRequest := range demands[index].cardRequests {
			if cardRequest.Kind == request.KindSharedVRAM {
				weights[cardRequest.VRAM] += demands[index].weight
			}
		}
	}
	return weights
}
