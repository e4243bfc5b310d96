package scoring

import (
	"cmp"
	"math"
	"slices"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	// maxSignatures bounds the number of distinct requests in a requestHistory.
	maxSignatures = 512
	// halfLife is the number of later requests after which the weight of a request has halved.
	halfLife = 4000
	// decayInterval is the number of requests between two decay steps.
	decayInterval = 64
)

// requestHistory counts requests by signature, with exponential decay so that recent requests have more weight.
type requestHistory struct {
	entries     []*historyEntry
	bySignature map[request.Signature]*historyEntry
	// requestCount is the number of calls to addRequest.
	requestCount int
}

type historyEntry struct {
	// request is the first one that had this signature.
	request *request.Request
	// weight is the decayed number of requests.
	weight float64
}

func newRequestHistory() requestHistory {
	return requestHistory{bySignature: map[request.Signature]*historyEntry{}}
}

func (h *requestHistory) addRequest(podRequest *request.Request) {
	entry := h.bySignature[podRequest.Signature()]
	if entry == nil {
		entry = &historyEntry{request: podRequest}
		h.bySignature[podRequest.Signature()] = entry
		h.entries = append(h.entries, entry)
	}
	entry.weight++
	h.requestCount++
	if h.requestCount%decayInterval == 0 {
		h.decayWeights()
	}
}

// decayWeights lowers all weights, and removes the entries of lowest weight in excess of maxSignatures.
func (h *requestHistory) decayWeights() {
	slices.SortStableFunc(h.entries, func(a, b *historyEntry) int { return cmp.Compare(b.weight, a.weight) })
	if len(h.entries) > maxSignatures {
		for _, entry := range h.entries[maxSignatures:] {
			delete(h.bySignature, entry.request.Signature())
		}
		h.entries = h.entries[:maxSignatures]
	}
	decayFactor := math.Exp2(-float64(decayInterval) / halfLife)
	for _, entry := range h.entries {
		entry.weight *= decayFactor
	}
}

// listDemandClasses returns a demandClass for each entry that fits at least one of cardClasses.
func (h *requestHistory) listDemandClasses(cardClasses []*state.CardClass) []demandClass {
	var demands []demandClass
	for _, entry := range h.entries {
		if demand := newDemandClass(entry, cardClasses); demand.vram > 0 {
			demands = append(demands, demand)
		}
	}
	return demands
}

// demandClass is the requests with one signature, evaluated against the cluster's card classes.
type demandClass struct {
	// weight is the decayed number of requests.
	weight        float64
	hostResources request.Resources
	// cardRequests is the pod's peak, with the hardest request to place first.
	cardRequests []request.CardRequest
	// cardClasses are the classes that can satisfy cardRequests[0].
	cardClasses []*state.CardClass
	// vram is the minimum, over cardClasses, of the total VRAM that one pod is granted. It is 0 if no class fits.
	vram float64
}

func newDemandClass(entry *historyEntry, cardClasses []*state.CardClass) demandClass {
	demand := demandClass{
		weight:        entry.weight,
		hostResources: entry.request.HostResources,
		cardRequests:  entry.request.ListPeakCardRequests(),
	}
	selector := entry.request.Selector
	for _, class := range cardClasses {
		if class.ComputeBudget(&demand.cardRequests[0]) == 0 {
			continue
		}
		if selector != nil && !selector.Matches(class.Labels) {
			continue
		}
		demand.cardClasses = append(demand.cardClasses, class)

		var vram float64
		for index := range demand.cardRequests {
			vram += float64(class.ComputeBudget(&demand.cardRequests[index]))
		}
		if demand.vram == 0 || vram < demand.vram {
			demand.vram = vram
		}
	}
	return demand
}

// weightedVRAM returns the VRAM of all requests of the class.
func (d *demandClass) weightedVRAM() float64 {
	return d.weight * d.vram
}

func sumWeightedVRAM(demands []demandClass) float64 {
	var sum float64
	for index := range demands {
		sum += demands[index].weightedVRAM()
	}
	return sum
}
