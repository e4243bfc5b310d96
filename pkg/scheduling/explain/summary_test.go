package explain_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

// summaryCase is a pod that is explained on one node with the given cards and tenants.
type summaryCase struct {
	cards           string
	policy          v1alpha1.GPUPolicySpec
	tenants         []*corev1.Pod
	pod             *corev1.Pod
	expectedPhrases []string
}

func runSummaryCases(t *testing.T, testCases map[string]summaryCase) {
	t.Helper()
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			policies := []v1alpha1.GPUPolicy{{Spec: testCase.policy}}
			cluster := state.NewFromObjects(policies, fixture.NewCards(t, testCase.cards), nil)
			for _, tenant := range testCase.tenants {
				allocatePod(t, cluster, tenant)
			}
			summary := formatSummary(t, cluster, testCase.pod)
			fixture.RequireNoError(t, fixture.CheckContains(summary, testCase.expectedPhrases...))
		})
	}
}

// formatSummary adds a Node with 4 CPUs to the cluster, and returns the message that the pod's owner would see.
func formatSummary(t *testing.T, cluster *state.Cluster, pod *corev1.Pod) string {
	t.Helper()
	cluster.SetNode(fixture.ParseFleet(t, "nodes: [{name: n, cpu: 4, memory: 1Ti}]")[0].ToNodeObject())
	explainer := explain.Explainer{
		Pod:           pod,
		NodeEvaluator: planner.New(cluster).NewEvaluator(parseRequest(t, pod), state.NewPendingPod(pod)),
		Nodes:         cluster.Nodes(),
		MaxCards:      1,
	}
	return explainer.Explain().FormatSummary()
}

func moveToOtherNamespace(pod *corev1.Pod) {
	pod.Namespace = "other"
}

// An arc-b580 can grant 11960Mi: its 12216Mi minus the 256Mi that the default policy reserves.
func TestSummaryForSharedVRAM(t *testing.T) {
	runSummaryCases(t, map[string]summaryCase{
		"closest of two cards": {
			cards: "arc-b580, arc-a750",
			tenants: []*corev1.Pod{
				fixture.NewPod("a", "vram=7Gi"),
				fixture.NewPod("b", "vram=6Gi"),
				fixture.NewPod("c", "vram=2Gi"),
			},
			pod: fixture.NewPod("p", "vram=5Gi"),
			expectedPhrases: []string{
				`n-0-0000-03-00-0 (arc-b580) is 1.4Gi short: container "main" needs 5Gi, and 3.6Gi is free`,
				"lower berth.sh/vram to 3.5Gi; or delete pod default/c (2Gi).",
			},
		},
		"tenant of another namespace is not named": {
			cards:           "arc-b580",
			tenants:         []*corev1.Pod{fixture.NewPod("secret", "vram=9Gi", moveToOtherNamespace)},
			pod:             fixture.NewPod("p", "vram=5Gi"),
			expectedPhrases: []string{"delete a pod in another namespace (9Gi)"},
		},
		"terminating tenant": {
			cards:           "arc-b580",
			tenants:         []*corev1.Pod{fixture.NewPod("old", "vram=9Gi", markTerminating)},
			pod:             fixture.NewPod("p", "vram=5Gi"),
			expectedPhrases: []string{"wait for the exit of pod default/old"},
		},
		"budget larger than the card": {
			cards:           "arc-b580",
			pod:             fixture.NewPod("p", "vram=12Gi"),
			expectedPhrases: []string{"328Mi short even when empty", "lower berth.sh/vram to 11.5Gi"},
		},
		"containers that must share a card": {
			cards: "arc-b580",
			pod: fixture.NewPod("p", "vram=5Gi",
				fixture.WithContainer("b", "vram=7Gi"), fixture.WithContainer("c", "vram=6Gi"), fixture.MarkSameCard),
			expectedPhrases: []string{"6.4Gi short: the pod's containers together need 18Gi"},
		},
		"containers on a node with one card": {
			cards:           "arc-b580",
			pod:             fixture.NewPod("p", "vram=8Gi", fixture.WithContainer("b", "vram=7Gi"), fixture.WithContainer("c", "vram=1Gi")),
			expectedPhrases: []string{"together need 16Gi", `lower berth.sh/vram to 2.5Gi in container "b"`},
		},
		"tenant limit": {
			cards:           "arc-b580",
			policy:          v1alpha1.GPUPolicySpec{MaxTenants: new(int32(1))},
			tenants:         []*corev1.Pod{fixture.NewPod("a", "vram=1Gi")},
			pod:             fixture.NewPod("p", "vram=1Gi"),
			expectedPhrases: []string{"has 1 tenant, and its limit is 1", "raise maxTenants"},
		},
		"insufficient CPU": {
			cards:           "arc-b580",
			tenants:         []*corev1.Pod{fixture.NewPod("a", "vram=1Gi cpu=3")},
			pod:             fixture.NewPod("p", "vram=1Gi cpu=2"),
			expectedPhrases: []string{"has enough free capacity, but node n-0 has 1 CPU free, and the pod requests 2"},
		},
		"more CPU than the node has": {
			cards:           "arc-b580",
			pod:             fixture.NewPod("p", "vram=1Gi cpu=8"),
			expectedPhrases: []string{"has enough free capacity, but node n-0 has only 4 allocatable CPU, and the pod requests 8"},
		},
		"card selector": {
			cards:           "arc-b580",
			pod:             fixture.NewPod("p", "vram=1Gi", fixture.WithCardSelector("berth.sh/vendor=amd")),
			expectedPhrases: []string{"berth.sh/card-selector (berth.sh/vendor=amd)", "--show-labels"},
		},
		"exclusively allocated card": {
			cards:           "arc-b580",
			tenants:         []*corev1.Pod{fixture.NewPod("a", "gpu=1")},
			pod:             fixture.NewPod("p", "vram=1Gi"),
			expectedPhrases: []string{"is allocated exclusively", "pod default/a"},
		},
		"pod that fits": {
			cards:           "arc-b580",
			pod:             fixture.NewPod("p", "vram=1Gi"),
			expectedPhrases: []string{`has capacity for container "main" (1Gi).`},
		},
	})
}

func TestSummaryForWholeAndMultipleCards(t *testing.T) {
	runSummaryCases(t, map[string]summaryCase{
		"node with too few cards": {
			cards:           "arc-b580",
			pod:             fixture.NewPod("p", "vram=2Gi cards=2"),
			expectedPhrases: []string{"needs 2 cards, node has 1"},
		},
		"cards of different models": {
			cards:           "arc-b580, arc-a770",
			pod:             fixture.NewPod("p", "vram=2Gi cards=2"),
			expectedPhrases: []string{"2 cards of one model"},
		},
		"one of two cards is short": {
			cards:           "arc-b580, arc-b580",
			tenants:         []*corev1.Pod{fixture.NewPod("a", "vram=8Gi")},
			pod:             fixture.NewPod("p", "vram=8Gi cards=2"),
			expectedPhrases: []string{"328Mi short", "4Gi on each of 2 cards", "lower berth.sh/vram to 7.25Gi"},
		},
		"both cards are short": {
			cards:           "{model: arc-b580, count: 2}",
			tenants:         []*corev1.Pod{fixture.NewPod("a", "vram=9912Mi"), fixture.NewPod("b", "vram=5816Mi")},
			pod:             fixture.NewPod("p", "vram=16Gi cards=2"),
			expectedPhrases: []string{"lower berth.sh/vram to 4Gi;", "pod default/b (5.7Gi) and pod default/a"},
		},
		"whole card that has tenants": {
			cards:           "arc-b580",
			tenants:         []*corev1.Pod{fixture.NewPod("a", "vram=1Gi"), fixture.NewPod("b", "vram=2Gi")},
			pod:             fixture.NewPod("p", "gpu=1"),
			expectedPhrases: []string{"3Gi is allocated", "pod default/a (1Gi) and pod default/b (2Gi)"},
		},
		"two whole cards that are allocated": {
			cards:   "{model: arc-b580, count: 2}",
			tenants: []*corev1.Pod{fixture.NewPod("a", "gpu=1"), fixture.NewPod("b", "gpu=1")},
			pod:     fixture.NewPod("p", "gpu=2"),
			expectedPhrases: []string{
				"needs 2 cards, and the node has enough free capacity on 0",
				"pod default/a (11.7Gi) and pod default/b",
			},
		},
	})
}

func TestSummaryForUnifiedMemory(t *testing.T) {
	runSummaryCases(t, map[string]summaryCase{
		"two containers without a memory request": {
			cards:           "orin-nano",
			pod:             fixture.NewPod("p", "vram=2Gi", fixture.WithContainer("b", "vram=2Gi")),
			expectedPhrases: []string{"resources.requests.memory to 4Gi"},
		},
		"whole card without a memory request": {
			cards:           "orin-nano",
			pod:             fixture.NewPod("p", "gpu=1"),
			expectedPhrases: []string{"which becomes its budget"},
		},
		"memory request below the budget": {
			cards:           "orin-nano",
			pod:             fixture.NewPod("p", "vram=3Gi memory=1Gi"),
			expectedPhrases: []string{"memory request is 2Gi short", "resources.requests.memory to 3Gi"},
		},
	})
}

func TestSummaryForMIG(t *testing.T) {
	runSummaryCases(t, map[string]summaryCase{
		"more instances than an empty card has": {
			cards:           migH100,
			pod:             fixture.NewPod("p", "mig-3g.40gb=3"),
			expectedPhrases: []string{"would not fit this node even if it were empty", "lower berth.sh/mig-3g.40gb to 2"},
		},
		"card not in MIG mode": {
			cards:           "arc-b580",
			pod:             fixture.NewPod("p", "mig-1g.10gb=1"),
			expectedPhrases: []string{"not in MIG mode", "berth.sh/mig-1g.10gb"},
		},
		"unknown profile": {
			cards: migH100 + ", arc-b580",
			pod:   fixture.NewPod("p", "mig-5g.50gb=1"),
			expectedPhrases: []string{
				"limit berth.sh/mig-5g.50gb",
				"allowed profiles: berth.sh/mig-1g.10gb, berth.sh/mig-1g.10gb.me",
				"request berth.sh/mig-7g.80gb instead",
			},
		},
		"profile outside the catalog": {
			cards:           migH100,
			policy:          v1alpha1.GPUPolicySpec{MIGProfiles: []string{"3g.40gb"}},
			pod:             fixture.NewPod("p", "mig-1g.10gb=1"),
			expectedPhrases: []string{"catalog", "request berth.sh/mig-3g.40gb instead", "add 1g.10gb to migProfiles"},
		},
		"budget larger than the largest profile": {
			cards:           migH100,
			pod:             fixture.NewPod("p", "vram=80Gi"),
			expectedPhrases: []string{"768Mi short even when empty", "lower berth.sh/vram to 79.25Gi"},
		},
		"budget that needs occupied slices": {
			cards:           migH100,
			tenants:         []*corev1.Pod{fixture.NewPod("a", "mig-3g.40gb=1")},
			pod:             fixture.NewPod("p", "vram=40Gi"),
			expectedPhrases: []string{"7g.80gb", "4 slices short (slices 4-7 in use)", "lower berth.sh/vram to 39.5Gi"},
		},
		"media engines of other instances": {
			cards:           "{model: rtx-pro-6000, mig: true}",
			tenants:         []*corev1.Pod{fixture.NewPod("a", "mig-1g.24gb=1"), fixture.NewPod("b", "mig-1g.24gb-me=1")},
			pod:             fixture.NewPod("p", "mig-1g.24gb.me.all=1"),
			expectedPhrases: []string{"no media engines for the 1g.24gb+me.all", "instances of 1g.24gb use them", "pod default/a"},
		},
		"instance limit of a profile": {
			cards:           migH100,
			tenants:         []*corev1.Pod{fixture.NewPod("a", "mig-1g.10gb.me=1")},
			pod:             fixture.NewPod("p", "mig-1g.10gb.me=1"),
			expectedPhrases: []string{"allows 1 instance of 1g.10gb+me", "pod default/a"},
		},
	})
}

func TestSummaryWithoutCards(t *testing.T) {
	summary := formatSummary(t, state.NewCluster(), fixture.NewPod("p", "gpu=1"))
	fixture.RequireNoError(t, fixture.CheckEqual(summary, explain.NoCardsMessage))
}

func TestSummaryNamesPlacementWithFewestOccupiedSlices(t *testing.T) {
	cards := fixture.NewCards(t, migH100)
	cluster := state.NewFromObjects(nil, cards, nil)
	for _, start := range []int32{0, 1, 5} {
		instance := v1alpha1.MIGInstance{Profile: "1g.10gb", Start: start, Size: 1}
		cardGrant := grant.Grant{Card: cards[0].Name, VRAM: 9984 * size.Mi, MIG: instance}
		cluster.SetPod(fixture.NewBoundPod(t, fmt.Sprint("slice-", start), nodeName, cardGrant))
	}

	summary := formatSummary(t, cluster, fixture.NewPod("p", "mig-3g.40gb=1"))

	fixture.RequireNoError(t, fixture.CheckContains(summary, "1 slice short (slice 5 in use)"))
	if expectedSuffix := "delete pod default/slice-5 (9.8Gi)."; !strings.HasSuffix(summary, expectedSuffix) {
		t.Errorf("summary %q does not end with %q", summary, expectedSuffix)
	}
}
