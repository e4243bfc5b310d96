package fit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

// reservedBytes is the VRAM of each shared card that the default policy excludes from budgets.
const reservedBytes = 256 << 20

func TestFindPlanMatchesBruteForce(t *testing.T) {
	cardModels := rapid.SampledFrom([]string{"arc-b580", "arc-a770", "rtx-4090", migH100, "{model: a30, mig: true}"})
	placedCount := 0
	rejectedCount := 0
	fixture.CheckProperty(t, 1500, func(t *rapid.T) {
		cardEntries := rapid.SliceOfN(cardModels, 1, 4).Draw(t, "cards")
		reference := referenceNode{cards: fixture.NewCards(t, strings.Join(cardEntries, ", "))}
		cluster := state.NewFromObjects(nil, reference.cards, nil)
		for i := range 6 {
			pod := drawPod(t, fmt.Sprint("pod-", i))
			podRequest, err := request.Parse(pod)
			if err != nil {
				continue
			}
			plan, fits := assumePod(t, cluster, pod)
			if fits {
				placedCount++
				requireValidPlan(t, &reference, podRequest, plan)
				reference.grantsByPod = append(reference.grantsByPod, plan.Grants)
				continue
			}
			rejectedCount++
			if reference.canComplete(podRequest, nil) {
				t.Fatalf("FindPlan rejected pod %q, but brute force finds a plan", pod.Name)
			}
			requireValidDiagnoses(t, cluster.Node(nodeName), podRequest)
		}
	})
	if min(placedCount, rejectedCount) < 1000 {
		t.Errorf("generated %d placed and %d rejected pods, expected at least 1000 of each", placedCount, rejectedCount)
	}
}

// Brute force is too slow for eight cards, so this test sizes the cards to hold the containers exactly.
func TestFindPlanFindsExactFitOnEightCards(t *testing.T) {
	fixture.CheckProperty(t, 1000, func(t *rapid.T) {
		capacities := make([]int, 8)
		var options []fixture.PodOption
		for i := range rapid.IntRange(8, 12).Draw(t, "container count") {
			budget := rapid.IntRange(1, 40).Draw(t, "budget in GiB")
			capacities[rapid.IntRange(0, 7).Draw(t, "card index")] += budget
			options = append(options, fixture.WithContainer(fmt.Sprint("c", i), fmt.Sprintf("vram=%dGi", budget)))
		}
		_, fits := assumePod(t, newSingleNodeCluster(t, formatCards(capacities...)), fixture.NewPod("p", "", options...))
		if !fits {
			t.Fatalf("FindPlan found no plan on cards of %v GiB", capacities)
		}
	})
}

func requireValidPlan(t *rapid.T, reference *referenceNode, podRequest *request.Request, plan fit.Plan) {
	for i, cardRequest := range podRequest.ListCardRequests() {
		if !slices.Contains(reference.listPossibleGrants(cardRequest), plan.Grants[i]) {
			t.Fatalf("grant %+v does not satisfy card request %+v", plan.Grants[i], cardRequest)
		}
	}
	if !reference.allowsGrants(podRequest, plan.Grants) {
		t.Fatalf("grants %+v violate a rule of the reference model", plan.Grants)
	}
}

// requireValidDiagnoses checks that each card has a reason, and that removing its blockers lets the pod fit.
func requireValidDiagnoses(t *rapid.T, node *state.NodeSnapshot, podRequest *request.Request) {
	diagnoses := fit.DiagnoseNode(node, podRequest, nil)
	if len(diagnoses) != len(node.Cards) {
		t.Fatalf("DiagnoseNode returned %d diagnoses for %d cards", len(diagnoses), len(node.Cards))
	}
	for _, diagnosis := range diagnoses {
		if diagnosis.Reason == fit.Fits {
			t.Fatalf("card %q rejects the pod without a reason", diagnosis.Card.Name)
		}
		blockers := preemption.FindBlockers(&diagnosis)
		if len(blockers) == 0 {
			continue
		}
		withoutBlockers := preemption.Candidate{Node: node, Victims: blockers}.NodeWithoutVictims()
		if _, fits := fit.FindPlan(withoutBlockers, podRequest); !fits {
			t.Fatalf("the pod does not fit after removing the blockers of card %q", diagnosis.Card.Name)
		}
	}
}

// drawPod returns a pod with up to four containers of any role and any kind of request. Its request may be invalid.
func drawPod(t *rapid.T, name string) *corev1.Pod {
	formatVRAM := func(gibibytes int) string { return fmt.Sprintf("vram=%dGi", gibibytes) }
	limits := rapid.OneOf(
		rapid.Map(rapid.IntRange(1, 14), formatVRAM),
		rapid.Map(rapid.IntRange(3, 6), formatVRAM),
		rapid.SampledFrom([]string{"vram=11Gi vram-min=3Gi", "vram=14Gi vram-min=3Gi", "vram=40Gi vram-min=8Gi cards=2"}),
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

// referenceNode is a model of a node that shares no code with the search. It tries every assignment of grants, and
// validates each with fixture.AuditCard.
type referenceNode struct {
	cards       []v1alpha1.GPUCard
	grantsByPod [][]grant.Grant
}

// canComplete reports whether grants, which are for the first card requests of podRequest, extend to a valid plan.
func (n *referenceNode) canComplete(podRequest *request.Request, grants []grant.Grant) bool {
	if !n.allowsGrants(podRequest, grants) {
		return false
	}
	cardRequests := podRequest.ListCardRequests()
	if len(grants) == len(cardRequests) {
		return true
	}
	return slices.ContainsFunc(n.listPossibleGrants(cardRequests[len(grants)]), func(next grant.Grant) bool {
		return n.canComplete(podRequest, append(slices.Clip(grants), next))
	})
}

// allowsGrants reports whether grants are valid together, and beside the grants of the other pods.
func (n *referenceNode) allowsGrants(podRequest *request.Request, grants []grant.Grant) bool {
	hardwareByCard := map[string]*v1alpha1.Hardware{}
	for _, card := range n.cards {
		hardwareByCard[card.Name] = card.Status.Hardware
		if fixture.AuditCard(card.Name, card.Status.Hardware, reservedBytes, append(slices.Clip(n.grantsByPod), grants)) != nil {
			return false
		}
	}

	cardRequests := podRequest.ListCardRequests()
	for i, current := range grants {
		kind := cardRequests[i].Kind
		for _, earlier := range grants[:i] {
			if podRequest.SameCard && current.Card != earlier.Card {
				return false
			}
			if current.Container != earlier.Container || kind == request.KindMIGInstance {
				continue
			}
			currentHardware := hardwareByCard[current.Card]
			earlierHardware := hardwareByCard[earlier.Card]
			if current.Card == earlier.Card || currentHardware.Vendor != earlierHardware.Vendor {
				return false
			}
			if kind == request.KindSharedVRAM && currentHardware.Model != earlierHardware.Model {
				return false
			}
		}
	}
	return true
}

// listPossibleGrants returns every grant that would satisfy cardRequest on an empty node.
func (n *referenceNode) listPossibleGrants(cardRequest request.CardRequest) []grant.Grant {
	var grants []grant.Grant
	for _, card := range n.cards {
		hardware := card.Status.Hardware
		canHoldLimit := len(hardware.MIGProfiles) == 0 && int64(cardRequest.BurstLimit) <= hardware.VRAM.Value()-reservedBytes
		if cardRequest.IsBurstable() && !canHoldLimit {
			continue
		}
		candidate := grant.Grant{
			Container:  cardRequest.Container,
			Card:       card.Name,
			HardwareID: hardware.ID,
			VRAM:       cardRequest.VRAM,
			BurstLimit: cardRequest.BurstLimit,
			Lifetime:   cardRequest.Lifetime,
			Exclusive:  cardRequest.Kind == request.KindWholeCard,
		}
		if len(hardware.MIGProfiles) == 0 && cardRequest.Kind != request.KindMIGInstance {
			if candidate.Exclusive {
				candidate.VRAM = size.Bytes(hardware.VRAM.Value() - reservedBytes)
			}
			grants = append(grants, candidate)
		}

		profile, found := selectProfile(hardware.MIGProfiles, cardRequest)
		// MIG instances have no peer access, so they cannot serve a container that requests several cards.
		if !found || cardRequest.CardCount > 1 {
			continue
		}
		for _, startIndex := range profile.Starts {
			candidate.VRAM = size.Bytes(profile.VRAM.Value())
			candidate.MIG = v1alpha1.MIGInstance{Profile: profile.Name, Start: startIndex, Size: profile.MemorySlices}
			grants = append(grants, candidate)
		}
	}
	return grants
}

// selectProfile returns the smallest profile that satisfies cardRequest. It relies on the built-in card models listing
// their profiles from small to large.
func selectProfile(profiles []v1alpha1.MIGProfile, cardRequest request.CardRequest) (v1alpha1.MIGProfile, bool) {
	for i, profile := range profiles {
		switch {
		case cardRequest.Kind == request.KindMIGInstance && profile.Name == cardRequest.Profile,
			cardRequest.Kind == request.KindSharedVRAM && profile.VRAM.Value() >= int64(cardRequest.VRAM),
			cardRequest.Kind == request.KindWholeCard && i == len(profiles)-1:
			return profile, true
		}
	}
	return v1alpha1.MIGProfile{}, false
}
