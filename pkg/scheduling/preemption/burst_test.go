package preemption_test

import (
	"strings"
	"testing"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

// The card has 11960Mi for budgets. The borrower has a minimum of 1Gi and uses 7Gi, and the fixed tenant has 4Gi.
func TestFindVictimsReclaimsBeforeEvicting(t *testing.T) {
	testCases := map[string]struct {
		limits           string
		borrowerPriority int32
		// expected lists the victims, or is "-" if no eviction helps.
		expected string
	}{
		"reclaim is enough":                     {limits: "vram=6Gi", expected: ""},
		"only the minimum is missing":           {limits: "vram=7Gi", expected: "borrower"},
		"evicting the borrower is not enough":   {limits: "vram=10Gi", expected: "fixed"},
		"borrower of equal priority is charged": {limits: "vram=4Gi", borrowerPriority: 10, expected: "fixed"},
		"borrower of equal priority blocks":     {limits: "vram=6Gi", borrowerPriority: 10, expected: "-"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster, cards := statefixture.NewClusterWithCards(t, "{name: n, cards: [arc-b580]}")
			borrower := fixture.NewPod("borrower", "vram=11Gi vram-min=1Gi",
				fixture.MarkPreemptible, fixture.WithPriority(testCase.borrowerPriority))
			statefixture.BindPod(t, cluster, "n-0", borrower)
			statefixture.BindPod(t, cluster, "n-0", fixture.NewPod("fixed", "vram=4Gi", fixture.MarkPreemptible))
			cluster.SetCard(fixture.ReportUsage(&cards[0], borrower, "main", "7Gi"))

			pod := fixture.NewPod("preemptor", testCase.limits, fixture.WithPriority(10))
			pendingPod := state.NewPendingPod(pod)
			search := preemption.VictimSearch{
				Request:     statefixture.ParseRequest(t, pod),
				CanEvict:    pendingPod.CanPreempt,
				ByPriority:  true,
				SearchLimit: fit.NewSearchLimit(),
			}
			victims, found := search.FindVictims(cluster.Node("n-0").ViewFor(pendingPod))
			var names []string
			for _, victim := range victims {
				names = append(names, victim.Name)
			}
			if !found {
				names = []string{"-"}
			}
			fixture.RequireNoError(t, fixture.CheckEqual(strings.Join(names, " "), testCase.expected))
		})
	}
}
