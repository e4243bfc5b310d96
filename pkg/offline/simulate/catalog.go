package simulate

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/fleet"
)

const (
	// maxSimulatedCards bounds the running time of a simulation. A larger fleet would reject somewhat fewer pods.
	maxSimulatedCards = 256
	// recordedArrivals is the expected number of arrivals after the warm-up.
	recordedArrivals = 40_000
	// arrivalsPerSample is the interval at which stranded slices are counted.
	arrivalsPerSample = 100
	// These limits exceed the number of instances, and by default of tenants, that the cards can hold. A larger
	// population only adds rejections.
	maxMIGPopulation    = 5_000
	maxSharedPopulation = 20_000
	// warmUpLifetimes is the length of the warm-up, in mean pod lifetimes.
	warmUpLifetimes = 4
	// arrivalSeed is fixed, so that every catalog is scored on the same arrivals.
	arrivalSeed = 1
)

// Demand is one budget in a mix of requests, with its relative frequency.
type Demand struct {
	VRAM   size.Bytes
	Weight float64
}

// CardMode says how a card is divided among pods.
type CardMode string

// The modes.
const (
	CardModeMIG    CardMode = "MIG"
	CardModeShared CardMode = "Shared"
)

// CatalogSimulation schedules a mix of pods on a cluster's cards of one mode, without their current tenants. On MIG
// cards it compares catalogs, which are sets of allowed profiles, with the same sequence of pods for each.
type CatalogSimulation struct {
	Mode CardMode
	// CardCount is the number of cards in that mode, of which SimulatedCardCount take part.
	CardCount          int
	SimulatedCardCount int

	objects Objects
}

// CatalogScore is the result of simulating one catalog. Fractions are between 0 and 1.
type CatalogScore struct {
	// Mode is MIG or Shared. Shared cards have no catalog, and strand VRAM instead of slices.
	Mode    CardMode `json:"mode"`
	Catalog []string `json:"catalog"`
	// RejectedPods and RejectedVRAM are fractions of what was requested.
	RejectedPods float64 `json:"refusedPods"`
	RejectedVRAM float64 `json:"refusedVRAM"`
	// RoundedUp is the fraction of the granted VRAM that was not requested.
	RoundedUp float64 `json:"roundedUp"`
	// StrandedMemory and StrandedCompute are slices per card, averaged over time.
	StrandedMemory  float64 `json:"strandedMemorySlices"`
	StrandedCompute float64 `json:"strandedComputeSlices"`
	// StrandedVRAM is the free VRAM per shared card that no budget of the mix fits, averaged over time.
	StrandedVRAM size.Bytes `json:"strandedVRAMBytes,omitempty"`
}

// NewCatalogSimulation returns a simulation of the cards in objects that have the given mode and a known size. If there
// are more than maxSimulatedCards, it simulates that many, taken at evenly spaced indexes. Run needs at least one.
func NewCatalogSimulation(objects Objects, mode CardMode) *CatalogSimulation {
	var cards []*v1alpha1.GPUCard
	for i := range objects.Cards {
		card := &objects.Cards[i]
		isInMode := (len(getMIGProfiles(card)) > 0) == (mode == CardModeMIG)
		if isInMode && fleet.FindVRAM(card) > 0 {
			cards = append(cards, card)
		}
	}
	simulation := &CatalogSimulation{
		Mode:               mode,
		CardCount:          len(cards),
		SimulatedCardCount: min(len(cards), maxSimulatedCards),
		objects:            Objects{Policies: objects.Policies},
	}
	for i := range simulation.SimulatedCardCount {
		simulation.addCard(*cards[i*len(cards)/simulation.SimulatedCardCount])
	}
	return simulation
}

// addCard adds card, empty and Ready, on a node of its own that has no taint and no limit that a pod could reach.
func (s *CatalogSimulation) addCard(card v1alpha1.GPUCard) {
	card.Spec = v1alpha1.GPUCardSpec{NodeName: card.Name, VRAM: card.Spec.VRAM}
	card.Status = v1alpha1.GPUCardStatus{Hardware: card.Status.Hardware, Conditions: fleet.NewReadyConditions()}
	s.objects.Cards = append(s.objects.Cards, card)

	node := corev1.Node{Name: card.Name}
	node.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1024")}
	if s.Mode == CardModeShared {
		node.Status.Allocatable[corev1.ResourceMemory] = size.Max.Quantity()
	}
	s.objects.Nodes = append(s.objects.Nodes, node)
}

func getMIGProfiles(card *v1alpha1.GPUCard) []v1alpha1.MIGProfile {
	if card.Status.Hardware == nil {
		return nil
	}
	return card.Status.Hardware.MIGProfiles
}

// FindProfileVRAM returns the VRAM of the named MIG profile, on the card where it is smallest.
func (s *CatalogSimulation) FindProfileVRAM(name string) (size.Bytes, error) {
	driverName := mig.ToDriverName(name)
	knownNames := sets.New[string]()
	minVRAM := size.Max
	for i := range s.objects.Cards {
		for _, profile := range getMIGProfiles(&s.objects.Cards[i]) {
			knownNames.Insert(profile.Name)
			if profile.Name == driverName {
				minVRAM = min(minVRAM, size.FromQuantity(&profile.VRAM))
			}
		}
	}
	if knownNames.Len() == 0 {
		return 0, fmt.Errorf("no card has the MIG profile %q, because no card is in MIG mode; "+
			"in a fleet file, write one such as {model: h100-80gb, mig: true}", name)
	}
	if !knownNames.Has(driverName) {
		return 0, fmt.Errorf("no card has the MIG profile %q; the available profiles are %v", name, sets.List(knownNames))
	}
	return minVRAM, nil
}

// Run simulates pods drawn from mix under catalog. An empty catalog means the one that the cluster's policies set.
// load is the fraction of the cards' VRAM that the pods would use if none were rejected or rounded up.
func (s *CatalogSimulation) Run(mix []Demand, load float64, catalog []string) (CatalogScore, error) {
	for _, name := range catalog {
		if _, err := s.FindProfileVRAM(name); err != nil {
			return CatalogScore{}, err
		}
	}
	objects := s.objects
	// A policy with the highest priority and no selector sets the catalog of every card.
	override := v1alpha1.GPUPolicy{Spec: v1alpha1.GPUPolicySpec{Priority: math.MaxInt32, MIGProfiles: catalog}}
	objects.Policies = append(slices.Clip(objects.Policies), override)

	run, err := newCatalogRun(NewCluster(objects), s.Mode, mix)
	if err != nil {
		return CatalogScore{}, err
	}
	maxPopulation := float64(maxMIGPopulation)
	if s.Mode == CardModeShared {
		maxPopulation = maxSharedPopulation
	}
	population := min(run.computePopulation(load), maxPopulation)
	// Times are in mean pod lifetimes. On average, population pods arrive in one lifetime.
	recordedLifetimes := recordedArrivals / population
	arrivals := ArrivalProcess[*podClass]{
		SampleTask: run.sampleClass,
		Population: population,
		WarmUpTime: warmUpLifetimes,
		EndTime:    warmUpLifetimes + recordedLifetimes,
	}
	arrivals.Run(arrivalSeed, run.placePod, run.recordResult)
	return run.computeScore(catalog), nil
}
