package preemption_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

// The test tries every subset of the tenants. For any pod, the search must find victims whenever some exist, and none
// of its victims may be unnecessary. For a pod with one card request, its victims must also be the cheapest.
func TestFindVictimsMatchesBruteForce(t *testing.T) {
	limits := rapid.SampledFrom([]string{
		"vram=1Gi", "vram=3Gi", "vram=5Gi", "vram=7Gi", "vram=11Gi", "vram=18Gi",
		"mig-1g.10gb=1", "mig-2g.20gb=1", "mig-3g.40gb=1", "gpu=1",
	})
	preemptionCount := 0
	fixture.CheckProperty(t, 1500, func(t *rapid.T) {
		node := drawNode(t, limits)
		pod := fixture.NewPod("p", limits.Draw(t, "preemptor limits"))
		if rapid.Bool().Draw(t, "has several containers") {
			pod = drawPod(t, "p")
		}
		podRequest, err := request.Parse(pod)
		if err != nil {
			return
		}
		reference := bruteForceSearch{node: node, request: podRequest, preemptor: state.PendingPod{Priority: 3}}
		expected, expectedFound := reference.findCheapestVictims()

		search := preemption.VictimSearch{
			Request:          podRequest,
			CanEvict:         reference.preemptor.CanPreempt,
			CanEvictTogether: reference.isAllowedByPDB,
			ByPriority:       true,
			SearchLimit:      fit.NewSearchLimit(),
		}
		actual, found := search.FindVictims(node)
		fixture.RequireNoError(t, fixture.CheckValue("found", found, expectedFound))
		if len(actual) == 0 {
			return
		}

		preemptionCount++
		fixture.RequireNoError(t,
			fixture.CheckValue("victims are enough", reference.areEnough(actual), true),
			fixture.CheckValue("highest priority", findMaxPriority(actual), findMaxPriority(expected)),
		)
		for i := range actual {
			others := slices.Delete(slices.Clone(actual), i, i+1)
			fixture.RequireNoError(t,
				fixture.CheckValue("victims are enough without "+actual[i].Name, reference.areEnough(others), false))
		}
		if podRequest.CardRequestCount() == 1 {
			fixture.RequireNoError(t, fixture.CheckValue("victim count", len(actual), len(expected)))
		}
	})
	if preemptionCount < 300 {
		t.Errorf("generated %d preemptions, expected at least 300", preemptionCount)
	}
}

// drawNode returns a node with up to three cards and up to eight tenants, most of which are preemptible.
func drawNode(t *rapid.T, limits *rapid.Generator[string]) *state.NodeSnapshot {
	cardModels := rapid.SampledFrom([]string{"arc-b580", "rtx-4090", "{model: h100-80gb, mig: true}"})
	cardEntries := rapid.SliceOfN(cardModels, 1, 3).Draw(t, "cards")
	cluster := state.NewFromObjects(nil, fixture.NewCards(t, strings.Join(cardEntries, ", ")), nil)
	for i := range 8 {
		priority := rapid.Int32Range(0, 2).Draw(t, "priority")
		tenant := fixture.NewPod(fmt.Sprint("tenant-", i), limits.Draw(t, "limits"), fixture.WithPriority(priority))
		if rapid.IntRange(0, 4).Draw(t, "preemptible unless 4") < 4 {
			fixture.MarkPreemptible(tenant)
		}
		tenantRequest := statefixture.ParseRequest(t, tenant)
		if plan, fits := fit.FindPlan(cluster.Node("n-0"), tenantRequest); fits {
			cluster.SetUnboundAllocation(plan.NewAllocation(tenant, tenantRequest, "n-0", state.Assumed))
		}
	}
	return cluster.Node("n-0")
}

// drawPod returns a pod with up to four containers of any role and any kind of request. Its request may be invalid.
func drawPod(t *rapid.T, name string) *corev1.Pod {
	formatVRAM := func(gibibytes int) string { return fmt.Sprintf("vram=%dGi", gibibytes) }
	limits := rapid.OneOf(
		rapid.Map(rapid.IntRange(1, 14), formatVRAM),
		rapid.Map(rapid.IntRange(3, 6), formatVRAM),
		rapid.SampledFrom([]string{
			"vram=8Gi cards=2", "vram=30Gi", "gpu=1", "gpu=2", "mig-1g.10gb=1", "mig-1g.10gb.me=1", "mig-1g.20gb=1",
			"mig-2g.20gb=2", "mig-3g.40gb=1", "mig-4g.40gb=1", "mig-1g.6gb=1 mig-2g.12gb=1",
		}),
	)
	roles := rapid.SampledFrom([]func(name, limits string) fixture.PodOption{
		fixture.WithContainer, fixture.WithContainer, fixture.WithInitContainer, fixture.WithSidecar,
	})

	options := []fixture.PodOption{}
	mainLimits := limits.Draw(t, "main limits")
	for i := range rapid.IntRange(0, 3).Draw(t, "container count") {
		withContainer := roles.Draw(t, "role")
		options = append(options, withContainer(fmt.Sprint("c", i), limits.Draw(t, "limits")))
	}
	if rapid.IntRange(0, 5).Draw(t, "same card") == 5 {
		options = append(options, fixture.MarkSameCard)
	}
	return fixture.NewPod(name, mainLimits, options...)
}

type bruteForceSearch struct {
	node      *state.NodeSnapshot
	request   *request.Request
	preemptor state.PendingPod
}

// findCheapestVictims minimizes the highest priority among the victims, and then their number.
func (s bruteForceSearch) findCheapestVictims() (best []*state.PodAllocation, found bool) {
	for subset := range 1 << len(s.node.Allocations) {
		var victims []*state.PodAllocation
		for i, tenant := range s.node.Allocations {
			if subset&(1<<i) != 0 {
				victims = append(victims, tenant)
			}
		}
		order := cmp.Or(cmp.Compare(findMaxPriority(victims), findMaxPriority(best)), cmp.Compare(len(victims), len(best)))
		if (!found || order < 0) && s.areEnough(victims) {
			best = victims
			found = true
		}
	}
	return best, found
}

// areEnough reports whether victims may be evicted, and the request then fits.
func (s bruteForceSearch) areEnough(victims []*state.PodAllocation) bool {
	for _, victim := range victims {
		if !s.preemptor.CanPreempt(victim) {
			return false
		}
	}
	_, fits := fit.FindPlan(preemption.Candidate{Node: s.node, Victims: victims}.NodeWithoutVictims(), s.request)
	return fits && s.isAllowedByPDB(victims)
}

// isAllowedByPDB models a PDB that allows evicting one of the first two tenants. It applies only to a single card
// request, for which the search is exhaustive.
func (s bruteForceSearch) isAllowedByPDB(victims []*state.PodAllocation) bool {
	protectedCount := 0
	for _, victim := range victims {
		if victim.Name == "tenant-0" || victim.Name == "tenant-1" {
			protectedCount++
		}
	}
	return s.request.CardRequestCount() > 1 || protectedCount <= 1
}

func findMaxPriority(victims []*state.PodAllocation) int32 {
	var maxPriority int32
	for _, victim := range victims {
		maxPriority = max(maxPriority, victim.Priority)
	}
	return maxPriority
}
