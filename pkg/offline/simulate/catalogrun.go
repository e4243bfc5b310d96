package simulate

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
)

// podClass is a Demand with the template and the request of its pods.
type podClass struct {
	Demand
	template *corev1.Pod
	request  *request.Request
}

// catalogRun is the state of one call of CatalogSimulation.Run. Each node of its cluster has one card.
type catalogRun struct {
	cluster *Cluster
	mode    CardMode
	// minBudget is the smallest budget of the classes.
	minBudget   size.Bytes
	classes     []podClass
	totalWeight float64
	// lastGrantedVRAM is the VRAM that placePod granted last, for the recordResult call that follows.
	lastGrantedVRAM size.Bytes

	arrivalCount  int
	rejectedCount int
	// requestedVRAM sums the budgets of all pods, and placedVRAM those of the placed pods. grantedVRAM sums the sizes
	// of the instances that the placed pods got.
	requestedVRAM size.Bytes
	placedVRAM    size.Bytes
	grantedVRAM   size.Bytes

	// The stranded slices and VRAM are summed over cardSampleCount observations of a card.
	cardSampleCount       int
	strandedMemorySlices  int
	strandedComputeSlices int
	strandedVRAM          size.Bytes
}

func newCatalogRun(cluster *Cluster, mode CardMode, mix []Demand) (*catalogRun, error) {
	run := &catalogRun{cluster: cluster, mode: mode, minBudget: size.Max}
	for _, demand := range mix {
		container := corev1.Container{Name: "mix"}
		container.Resources.Limits = corev1.ResourceList{v1alpha1.ResourceVRAM: demand.VRAM.Quantity()}
		if mode == CardModeShared {
			// A card with unified memory accepts only a pod whose memory request covers its budget.
			container.Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: demand.VRAM.Quantity()}
		}
		template := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}
		podRequest, err := request.Parse(template)
		if err != nil {
			return nil, fmt.Errorf("budget %s of the mix: %w", demand.VRAM, err)
		}
		run.classes = append(run.classes, podClass{Demand: demand, template: template, request: podRequest})
		run.totalWeight += demand.Weight
		run.minBudget = min(run.minBudget, demand.VRAM)
	}
	return run, nil
}

// computePopulation returns the number of pods whose budgets sum to the fraction load of the cards' VRAM.
func (r *catalogRun) computePopulation(load float64) float64 {
	var totalVRAM float64
	for _, node := range r.cluster.ListGPUNodes() {
		totalVRAM += float64(node.Cards[0].VRAM)
	}
	var weightedBudgets float64
	for _, class := range r.classes {
		weightedBudgets += class.Weight * float64(class.VRAM)
	}
	meanBudget := weightedBudgets / r.totalWeight
	return load * totalVRAM / meanBudget
}

// sampleClass returns a class with a probability that is proportional to its weight.
func (r *catalogRun) sampleClass(random *rand.Rand) *podClass {
	remainingWeight := random.Float64() * r.totalWeight
	for i := range r.classes {
		if remainingWeight < r.classes[i].Weight {
			return &r.classes[i]
		}
		remainingWeight -= r.classes[i].Weight
	}
	// Only a rounding error leads here.
	return &r.classes[len(r.classes)-1]
}

// placePod schedules one pod of class. It returns the function that removes the pod, or nil if the pod is rejected.
func (r *catalogRun) placePod(class *podClass) (release func()) {
	// The state that a Poisson arrival finds is a sample of the average over time. The state that it leaves is not.
	if r.arrivalCount > 0 && r.arrivalCount%arrivalsPerSample == 0 {
		r.sampleStrandedCapacity()
	}
	allocation := r.cluster.SchedulePod(class.template, class.request)
	if allocation == nil {
		return nil
	}
	r.lastGrantedVRAM = allocation.Grants[0].VRAM
	return func() { r.cluster.state.RemoveAllocation(allocation.Key()) }
}

func (r *catalogRun) recordResult(class *podClass, isRejected bool) {
	r.arrivalCount++
	r.requestedVRAM += class.VRAM
	if isRejected {
		r.rejectedCount++
	} else {
		r.placedVRAM += class.VRAM
		r.grantedVRAM += r.lastGrantedVRAM
	}
}

func (r *catalogRun) sampleStrandedCapacity() {
	for _, node := range r.cluster.state.Nodes() {
		card := &node.Cards[0]
		if r.mode == CardModeShared {
			if card.FreeVRAM() < r.minBudget || len(card.Allocations) >= card.Settings.MaxTenants {
				r.strandedVRAM += card.FreeVRAM()
			}
			r.cardSampleCount++
		}
		if card.Geometry == nil {
			continue
		}
		remaining := r.cluster.computeRemainingCapacity(card)
		r.strandedMemorySlices += remaining.StrandedMemory.Count()
		r.strandedComputeSlices += remaining.StrandedCompute
		r.cardSampleCount++
	}
}

func (r *catalogRun) computeScore(catalog []string) CatalogScore {
	cardSampleCount := float64(max(1, r.cardSampleCount))
	return CatalogScore{
		Mode:            r.mode,
		Catalog:         catalog,
		RejectedPods:    float64(r.rejectedCount) / float64(r.arrivalCount),
		RejectedVRAM:    1 - float64(r.placedVRAM)/float64(r.requestedVRAM),
		RoundedUp:       float64(r.grantedVRAM-r.placedVRAM) / float64(max(1, r.grantedVRAM)),
		StrandedMemory:  float64(r.strandedMemorySlices) / cardSampleCount,
		StrandedCompute: float64(r.strandedComputeSlices) / cardSampleCount,
		StrandedVRAM:    size.Bytes(float64(r.strandedVRAM) / cardSampleCount),
	}
}
