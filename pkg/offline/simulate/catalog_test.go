package simulate_test

import (
	"math"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
)

// With one profile, a card is an Erlang loss system with one server for each instance, so the expected fraction of
// rejected pods follows from the Erlang B formula.
func TestCatalogSimulationMatchesErlangLossFormula(t *testing.T) {
	const (
		tolerance = 0.01
		budgetMi  = 8192.0
		// The memory of an H100, and the usable memory of its profiles 7g.80gb and 3g.40gb.
		cardMi         = 81559
		fullInstanceMi = 81152
		halfInstanceMi = 40448
		// With this load, two pods would be present on average on one H100.
		load = 2 * budgetMi / cardMi
	)
	testCases := map[string]struct {
		profile           string
		expectedRejected  float64
		expectedRoundedUp float64
	}{
		"one instance":  {profile: "7g.80gb", expectedRejected: 2.0 / 3, expectedRoundedUp: 1 - budgetMi/fullInstanceMi},
		"two instances": {profile: "3g.40gb", expectedRejected: 2.0 / 5, expectedRoundedUp: 1 - budgetMi/halfInstanceMi},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			simulation := simulate.NewCatalogSimulation(
				newObjects(t, "{name: n, cards: [{model: h100-80gb, mig: true}, arc-b580]}"), simulate.CardModeMIG)
			score, err := simulation.Run([]simulate.Demand{{VRAM: 8 * size.Gi, Weight: 1}}, load, []string{testCase.profile})
			fixture.RequireNoError(t, err, fixture.CheckValue("simulated cards", simulation.SimulatedCardCount, 1))

			if math.Abs(score.RejectedPods-testCase.expectedRejected) > tolerance {
				t.Errorf("RejectedPods is %.3f, expected %.3f", score.RejectedPods, testCase.expectedRejected)
			}
			if math.Abs(score.RoundedUp-testCase.expectedRoundedUp) > tolerance {
				t.Errorf("RoundedUp is %.3f, expected %.3f", score.RoundedUp, testCase.expectedRoundedUp)
			}
		})
	}
}

// A shared card that holds two budgets is such a system with two servers. It strands VRAM while both are in use.
func TestSharedCardSimulationMatchesErlangLossFormula(t *testing.T) {
	const (
		tolerance        = 0.01
		expectedRejected = 2.0 / 5
		// The card has 20Gi for budgets of 8Gi, so 4Gi remain.
		load             = 2 * 8 / 20.25
		expectedStranded = expectedRejected * 4
	)
	cardsByName := map[string]string{
		"discrete":       "{model: lab, vram: 20736Mi}",
		"unified memory": "{model: orin-agx, vram: 20736Mi}",
	}
	for name, card := range cardsByName {
		t.Run(name, func(t *testing.T) {
			objects := newObjects(t, "{name: n, cards: [{model: h100-80gb, mig: true}, "+card+"]}")
			objects.Policies = []v1alpha1.GPUPolicy{{Spec: v1alpha1.GPUPolicySpec{Reserved: new(resource.MustParse("256Mi"))}}}
			simulation := simulate.NewCatalogSimulation(objects, simulate.CardModeShared)
			score, err := simulation.Run([]simulate.Demand{{VRAM: 8 * size.Gi, Weight: 1}}, load, nil)
			fixture.RequireNoError(t, err, fixture.CheckValue("simulated cards", simulation.SimulatedCardCount, 1))

			if math.Abs(score.RejectedPods-expectedRejected) > tolerance {
				t.Errorf("RejectedPods is %.3f, expected %.3f", score.RejectedPods, expectedRejected)
			}
			if strandedGiB := float64(score.StrandedVRAM) / float64(size.Gi); math.Abs(strandedGiB-expectedStranded) > 0.2 {
				t.Errorf("StrandedVRAM is %.2fGi, expected %.2fGi", strandedGiB, expectedStranded)
			}
		})
	}
}
