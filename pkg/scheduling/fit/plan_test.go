package fit_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestFindPlanForPodSequence(t *testing.T) {
	const eightMIGH100s = "{model: h100-80gb, mig: true, count: 8}"
	testCases := map[string]struct {
		cards  string
		policy v1alpha1.GPUPolicySpec
		// pods are scheduled in order.
		pods []*corev1.Pod
		// expected has one word for each pod: the result of formatPlan, or "-" if the pod does not fit.
		expected string
	}{
		"best fit": {
			cards:    formatCards(24, 8, 12),
			pods:     []*corev1.Pod{newPod("vram=6Gi"), newPod("vram=6Gi"), newPod("vram=2Gi")},
			expected: "1 2 1",
		},
		"budgets fill the capacity exactly": {
			cards:    formatCards(24),
			pods:     slices.Concat(repeatPod(3, "vram=12Gi"), repeatPod(1, "vram=1Mi")),
			expected: "0 0 - -",
		},
		"budgets sum to less than the physical VRAM": {
			cards:    "{model: lab, vram: 24Gi}",
			policy:   v1alpha1.GPUPolicySpec{Reserved: new(resource.MustParse("0"))},
			pods:     repeatPod(2, "vram=12Gi"),
			expected: "0 -",
		},
		"a budget is split only on request": {
			cards:    formatCards(6, 6),
			pods:     []*corev1.Pod{newPod("vram=10Gi"), newPod("vram=10Gi cards=2")},
			expected: "- 0+1",
		},
		"a split budget uses cards of one model": {
			cards:    "arc-b580, arc-a770, arc-a770",
			pods:     []*corev1.Pod{newPod("vram=2Gi cards=2")},
			expected: "1+2",
		},
		"whole cards are of one vendor": {
			cards:    "arc-b580, rtx-4090, arc-a770",
			pods:     []*corev1.Pod{newPod("gpu=2"), newPod("vram=1Gi"), newPod("gpu=1")},
			expected: "0+2 1 -",
		},
		"card selector": {
			cards: "arc-b580, rtx-4090",
			pods: []*corev1.Pod{
				newPod("vram=1Gi", fixture.WithCardSelector("berth.sh/vendor!=intel")),
				newPod("vram=1Gi", fixture.WithCardSelector("a=b")),
			},
			expected: "1 -",
		},
		"the tenant limit counts pods": {
			cards:  formatCards(24),
			policy: v1alpha1.GPUPolicySpec{MaxTenants: new(int32(2))},
			pods: []*corev1.Pod{
				newPod("vram=1Gi"),
				newPod("vram=1Gi", fixture.WithContainer("b", "vram=1Gi")),
				newPod("vram=1Gi"),
			},
			expected: "0 0+0 -",
		},
		"Spread strategy": {
			cards:    formatCards(8, 24),
			policy:   v1alpha1.GPUPolicySpec{Strategy: v1alpha1.StrategySpread},
			pods:     repeatPod(4, "vram=1Gi"),
			expected: "1 0 1 0",
		},
		"init containers reuse the same VRAM": {
			cards: formatCards(16),
			pods: []*corev1.Pod{newPod("",
				fixture.WithInitContainer("a", "vram=10Gi"),
				fixture.WithInitContainer("b", "vram=10Gi"),
				fixture.WithInitContainer("c", "vram=10Gi"),
			)},
			expected: "0+0+0",
		},
		"a small init container uses the card of the app container": {
			cards:    formatCards(2, 24),
			pods:     []*corev1.Pod{newPod("vram=8Gi", fixture.WithInitContainer("i", "vram=2Gi"))},
			expected: "1+1",
		},
		"a small app container uses the card of the init container": {
			cards:    formatCards(2, 24),
			pods:     []*corev1.Pod{newPod("vram=2Gi", fixture.WithInitContainer("i", "vram=8Gi"))},
			expected: "1+1",
		},
		"same-card annotation": {
			cards: formatCards(6, 6, 12),
			pods: []*corev1.Pod{
				newPod("vram=5Gi", fixture.WithContainer("b", "vram=5Gi"), fixture.MarkSameCard),
				newPod("vram=5Gi", fixture.WithContainer("b", "vram=5Gi"), fixture.MarkSameCard),
			},
			expected: "2+2 -",
		},
		"backtracking where best fit fails": {
			cards: formatCards(7, 6),
			pods: []*corev1.Pod{newPod("vram=4Gi",
				fixture.WithContainer("b", "vram=3Gi"),
				fixture.WithContainer("c", "vram=3Gi"),
				fixture.WithContainer("d", "vram=3Gi"),
			)},
			expected: "0+0+1+1",
		},
		"unified memory needs a memory request": {
			cards:    "orin-nano",
			pods:     []*corev1.Pod{newPod("vram=2Gi memory=1Gi"), newPod("gpu=1"), newPod("vram=2Gi memory=2Gi")},
			expected: "- - 0",
		},
		"a shared card is preferred to a MIG card": {
			cards:    migH100 + ", " + formatCards(8),
			pods:     repeatPod(2, "vram=8Gi"),
			expected: "1 0@6",
		},
		"whole card in MIG mode": {
			cards:    migH100,
			pods:     repeatPod(2, "gpu=1"),
			expected: "0@0 -",
		},
		"3g instances fill one card after another": {
			cards:    eightMIGH100s,
			pods:     repeatPod(5, "mig-3g.40gb=1"),
			expected: "0@4 0@0 1@4 1@0 2@4",
		},
		"3g instances use the slices that 4g instances leave": {
			cards:    eightMIGH100s,
			pods:     slices.Concat(repeatPod(7, "mig-4g.40gb=1"), repeatPod(2, "mig-3g.40gb=1")),
			expected: "0@0 1@0 2@0 3@0 4@0 5@0 6@0 0@4 1@4",
		},
		"seven 1g instances fill a card": {
			cards:    eightMIGH100s,
			pods:     repeatPod(8, "mig-1g.10gb=1"),
			expected: "0@6 0@4 0@5 0@0 0@1 0@2 0@3 1@6",
		},
		"instance limit of a profile": {
			cards:    migH100,
			pods:     slices.Concat(repeatPod(2, "mig-1g.10gb.me=1"), repeatPod(1, "mig-1g.10gb=1")),
			expected: "0@6 - 0@4",
		},
		"MIG catalog": {
			cards:    migH100,
			policy:   v1alpha1.GPUPolicySpec{MIGProfiles: []string{"3g.40gb"}},
			pods:     slices.Concat(repeatPod(1, "mig-1g.10gb=1"), repeatPod(3, "vram=1Gi")),
			expected: "- 0@0 0@4 -",
		},
		"an init container reuses the slices of the app container": {
			cards: migH100,
			pods: []*corev1.Pod{
				newPod("mig-3g.40gb=1", fixture.WithInitContainer("i", "mig-3g.40gb=1")),
				newPod("mig-4g.40gb=1"),
			},
			expected: "0@4+0@4 0@0",
		},
		"an app container reuses the slices of the init container": {
			cards: migH100,
			pods: []*corev1.Pod{
				newPod("mig-2g.20gb=1", fixture.WithInitContainer("i", "mig-4g.40gb=1")),
				newPod("mig-3g.40gb=1"),
			},
			expected: "0@0+0@0 0@4",
		},
		"an A30 has four slices": {
			cards:    "{model: a30, mig: true}",
			pods:     slices.Concat(repeatPod(1, "mig-2g.12gb=1"), repeatPod(3, "mig-1g.6gb=1")),
			expected: "0@0 0@2 0@3 -",
		},
		"an RTX PRO 6000 has twelve slices": {
			cards:    "{model: rtx-pro-6000, mig: true}",
			pods:     slices.Concat(repeatPod(1, "mig-2g.48gb.gfx=1"), repeatPod(3, "vram=20Gi")),
			expected: "0@0 0@6 0@9 -",
		},
		"one instance more than eight cards hold": {
			cards:    eightMIGH100s,
			pods:     []*corev1.Pod{newPod("mig-1g.10gb=57")},
			expected: "-",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cards := fixture.NewCards(t, testCase.cards)
			cluster := state.NewFromObjects([]v1alpha1.GPUPolicy{{Spec: testCase.policy}}, cards, nil)
			var actual []string
			for i, pod := range testCase.pods {
				pod.UID = types.UID(fmt.Sprint("pod-", i))
				plan, fits := assumePod(t, cluster, pod)
				if !fits {
					actual = append(actual, "-")
					continue
				}
				actual = append(actual, formatPlan(plan, cards))
			}
			if diff := cmp.Diff(strings.Fields(testCase.expected), actual); diff != "" {
				t.Errorf("unexpected plans (-expected +actual):\n%s", diff)
			}
		})
	}
}

func newPod(limits string, options ...fixture.PodOption) *corev1.Pod {
	return fixture.NewPod("pod", limits, options...)
}

func repeatPod(count int, limits string) []*corev1.Pod {
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		pods[i] = newPod(limits)
	}
	return pods
}

// formatPlan joins the grants with "+". A grant is the index of its card, followed in MIG mode by "@" and the first slice.
func formatPlan(plan fit.Plan, cards []v1alpha1.GPUCard) string {
	var positions []string
	for _, planned := range plan.Grants {
		cardIndex := slices.IndexFunc(cards, func(card v1alpha1.GPUCard) bool { return card.Name == planned.Card })
		position := strconv.Itoa(cardIndex)
		if planned.IsMIG() {
			position += fmt.Sprint("@", planned.MIG.Start)
		}
		positions = append(positions, position)
	}
	return strings.Join(positions, "+")
}
