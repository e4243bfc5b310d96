package scoring_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/scoring"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

// newCluster returns a cluster whose node n-0 has the cards, written as in fixture.NewCards. No VRAM is reserved
// beyond the minimum.
func newCluster(t *testing.T, cardEntries string) *state.Cluster {
	t.Helper()
	policies := []v1alpha1.GPUPolicy{{Spec: v1alpha1.GPUPolicySpec{Reserved: new(resource.MustParse("0"))}}}
	return state.NewFromObjects(policies, fixture.NewCards(t, cardEntries), nil)
}

func observePods(t *testing.T, estimator *scoring.DemandEstimator, podCount int, pod *corev1.Pod) {
	t.Helper()
	podRequest, err := request.ParseOrEmpty(pod)
	fixture.RequireNoError(t, err)
	for range podCount {
		estimator.ObserveRequest(podRequest)
	}
}

// scenario is node n-0 with a budget added to each of its cards, and with some free CPU.
type scenario struct {
	budgets      []size.Bytes
	freeMilliCPU int64
}

func (s scenario) computeValue(model *scoring.DemandModel, cluster *state.Cluster) size.Bytes {
	node := cluster.Node("n-0")
	var nodeCapacity scoring.FreeCapacity
	for index, budget := range s.budgets {
		cardCapacity := model.ComputeCardCapacity(&node.Cards[index], &state.Footprint{Present: budget > 0, VRAM: budget})
		nodeCapacity.Add(&cardCapacity, +1)
	}
	return model.ComputeNodeValue(&nodeCapacity, request.Resources{MilliCPU: s.freeMilliCPU, Memory: 64 * size.Gi})
}

func TestComputeNodeValue(t *testing.T) {
	const twoCards = "{model: lab, vram: 13Gi, count: 2}"
	testCases := map[string]struct {
		cards          string
		observedPod    *corev1.Pod
		expectedHigher scenario
		expectedLower  scenario
	}{
		"best fit without observations": {
			cards:          twoCards,
			observedPod:    fixture.NewPod("non-gpu", "cpu=1"),
			expectedHigher: scenario{budgets: []size.Bytes{8 * size.Gi, 2 * size.Gi}},
			expectedLower:  scenario{budgets: []size.Bytes{5 * size.Gi, 5 * size.Gi}},
		},
		"fragments that fit the observed budget": {
			cards:          twoCards,
			observedPod:    fixture.NewPod("p", "vram=6Gi"),
			expectedHigher: scenario{budgets: []size.Bytes{6 * size.Gi, 6 * size.Gi}},
			expectedLower:  scenario{budgets: []size.Bytes{10 * size.Gi, 2 * size.Gi}},
		},
		"VRAM without CPU is stranded": {
			cards:          twoCards,
			observedPod:    fixture.NewPod("p", "vram=6Gi cpu=4"),
			expectedHigher: scenario{budgets: []size.Bytes{0, 0}, freeMilliCPU: 16_000},
			expectedLower:  scenario{budgets: []size.Bytes{0, 0}, freeMilliCPU: 4_000},
		},
		"card that a selector requires is kept free": {
			cards:          "{model: common, vram: 13Gi}, {model: scarce, vram: 13Gi}",
			observedPod:    fixture.NewPod("p", "vram=6Gi", fixture.WithCardSelector("berth.sh/model=scarce")),
			expectedHigher: scenario{budgets: []size.Bytes{6 * size.Gi, 0}},
			expectedLower:  scenario{budgets: []size.Bytes{0, 6 * size.Gi}},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t, testCase.cards)
			estimator := scoring.NewDemandEstimator()
			observePods(t, estimator, 100, testCase.observedPod)
			model := estimator.UpdateModel(cluster)

			higher := testCase.expectedHigher.computeValue(model, cluster)
			lower := testCase.expectedLower.computeValue(model, cluster)
			if higher <= lower {
				t.Errorf("the value of %+v is %d, expected more than %d", testCase.expectedHigher, higher, lower)
			}
		})
	}
}

func TestUpdateModelRebuildsAfterGrowth(t *testing.T) {
	testCases := map[string]struct {
		additionalPodCount int
		expectedRebuilt    bool
	}{
		"no new requests":     {additionalPodCount: 0, expectedRebuilt: false},
		"a quarter more":      {additionalPodCount: 25, expectedRebuilt: false},
		"over a quarter more": {additionalPodCount: 26, expectedRebuilt: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t, "arc-b580")
			estimator := scoring.NewDemandEstimator()
			pod := fixture.NewPod("p", "vram=4Gi")
			observePods(t, estimator, 100, pod)
			oldModel := estimator.UpdateModel(cluster)

			observePods(t, estimator, testCase.additionalPodCount, pod)
			isRebuilt := estimator.UpdateModel(cluster) != oldModel
			fixture.RequireNoError(t, fixture.CheckValue("rebuilt", isRebuilt, testCase.expectedRebuilt))
		})
	}
}
