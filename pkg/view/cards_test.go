package view_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func TestReadCardsSelection(t *testing.T) {
	testCases := map[string]struct {
		query         view.CardQuery
		expectedCards []string
		expectedError string
	}{
		"empty query": {
			expectedCards: []string{firstCard, secondCard},
		},
		"node name": {
			query:         view.CardQuery{Names: []string{"arc-1"}},
			expectedCards: []string{secondCard},
		},
		"card name": {
			query:         view.CardQuery{Names: []string{firstCard}},
			expectedCards: []string{firstCard},
		},
		"card and its node": {
			query:         view.CardQuery{Names: []string{firstCard, "arc-0"}},
			expectedCards: []string{firstCard},
		},
		"label selector": {
			query:         view.CardQuery{Selector: labels.SelectorFromSet(labels.Set{"berth.sh/node": "arc-1"})},
			expectedCards: []string{secondCard},
		},
		"unknown name": {
			query:         view.CardQuery{Names: []string{"arc-0", "absent"}},
			expectedError: `"absent" is neither a GPUCard nor a node that has one`,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			reader := view.NewReader(fakecluster.New(t, twoNodeFleet).Clients())

			nodes, err := reader.ReadCards(t.Context(), testCase.query)

			requireError(t, err, testCase.expectedError)
			var actualCards []string
			for _, node := range nodes {
				for _, card := range node.Cards {
					actualCards = append(actualCards, card.Name)
				}
			}
			if diff := cmp.Diff(testCase.expectedCards, actualCards); diff != "" {
				t.Errorf("unexpected cards (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestReadCardsState(t *testing.T) {
	// allocatableVRAM is the memory of a card without the default reserve of 256Mi.
	const allocatableVRAM = 11960 * size.Mi
	testCases := map[string]struct {
		setUp               func(*testing.T, *fakecluster.Cluster)
		expectedFreeVRAM    size.Bytes
		expectedAllocations []view.Allocation
		// expectedNotes has the node's notes, and then the card's.
		expectedNotes []string
	}{
		"unmeasured tenant": {
			setUp: func(_ *testing.T, cluster *fakecluster.Cluster) {
				cluster.AddTenant(fixture.NewPod("llm", "vram=4Gi", fixture.MarkPreemptible), firstCard, 4*size.Gi)
			},
			expectedFreeVRAM: allocatableVRAM - 4*size.Gi,
			expectedAllocations: []view.Allocation{
				{Namespace: "default", PodName: "llm", IsBound: true, Budget: 4 * size.Gi, Notes: []string{"preemptible"}},
			},
		},
		"tenant above its budget": {
			setUp: func(_ *testing.T, cluster *fakecluster.Cluster) {
				cluster.AddTenant(fixture.NewPod("llm", "vram=4Gi"), firstCard, 4*size.Gi)
				cluster.EditCard(firstCard, func(card *v1alpha1.GPUCard) {
					usage := v1alpha1.ContainerUsage{PodUID: "llm", Container: "main", VRAM: resource.MustParse("5Gi")}
					card.Status.Usage = &v1alpha1.Usage{Containers: []v1alpha1.ContainerUsage{usage}}
				})
			},
			expectedFreeVRAM: allocatableVRAM - 5*size.Gi,
			expectedAllocations: []view.Allocation{{
				Namespace: "default",
				PodName:   "llm",
				IsBound:   true,
				Budget:    4 * size.Gi,
				UsedVRAM:  new(5 * size.Gi),
				Notes:     []string{"1Gi over its budget"},
			}},
		},
		"finished pod": {
			setUp: func(_ *testing.T, cluster *fakecluster.Cluster) {
				pod := fixture.NewPod("job", "vram=4Gi")
				pod.Status.Phase = corev1.PodSucceeded
				cluster.AddTenant(pod, firstCard, 4*size.Gi)
			},
			expectedFreeVRAM: allocatableVRAM,
		},
		"nominated pod": {
			setUp: func(_ *testing.T, cluster *fakecluster.Cluster) {
				pod := fixture.NewPod("pending", "vram=4Gi")
				pod.Status.NominatedNodeName = "arc-0"
				cluster.Add(pod)
			},
			expectedFreeVRAM: allocatableVRAM - 4*size.Gi,
			expectedAllocations: []view.Allocation{
				{Namespace: "default", PodName: "pending", Budget: 4 * size.Gi, Notes: []string{"reserved for this pending pod"}},
			},
			expectedNotes: []string{"4Gi reserved"},
		},
		"cordoned card": {
			setUp: func(_ *testing.T, cluster *fakecluster.Cluster) {
				cluster.EditCard(firstCard, func(card *v1alpha1.GPUCard) { card.Spec.Unschedulable = true })
			},
			expectedFreeVRAM: 0,
			expectedNotes:    []string{"cordoned"},
		},
		"cordoned node": {
			setUp: func(t *testing.T, cluster *fakecluster.Cluster) {
				nodeClient := cluster.Kubernetes.CoreV1().Nodes()
				node, err := nodeClient.Get(t.Context(), "arc-0", metav1.GetOptions{})
				fixture.RequireNoError(t, err)
				node.Spec.Unschedulable = true
				_, err = nodeClient.Update(t.Context(), node, metav1.UpdateOptions{})
				fixture.RequireNoError(t, err)
			},
			expectedFreeVRAM: 0,
			expectedNotes:    []string{"cordoned", "11.7Gi unusable: node arc-0 is cordoned"},
		},
		"grant on a deleted card": {
			setUp: func(t *testing.T, cluster *fakecluster.Cluster) {
				cluster.Add(fixture.NewBoundPod(t, "llm", "arc-0", grant.Grant{Card: "deleted", VRAM: size.Gi}))
			},
			expectedFreeVRAM: allocatableVRAM,
			expectedNotes:    []string{"pods with a grant on a deleted card: default/llm"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, twoNodeFleet)
			testCase.setUp(t, cluster)

			nodes, err := view.NewReader(cluster.Clients()).ReadCards(t.Context(), view.CardQuery{Names: []string{firstCard}})

			fixture.RequireNoError(t, err)
			card := nodes[0].Cards[0]
			if card.FreeVRAM != testCase.expectedFreeVRAM {
				t.Errorf("FreeVRAM = %s, expected %s", card.FreeVRAM.ExactString(), testCase.expectedFreeVRAM.ExactString())
			}
			if diff := cmp.Diff(testCase.expectedAllocations, card.Allocations); diff != "" {
				t.Errorf("unexpected allocations (-expected +actual):\n%s", diff)
			}
			if diff := cmp.Diff(testCase.expectedNotes, slices.Concat(nodes[0].Notes, card.Notes)); diff != "" {
				t.Errorf("unexpected notes (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestGrantedVRAMExcludesReservations(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	cluster.AddTenant(fixture.NewPod("llm", "vram=4Gi"), firstCard, 4*size.Gi)
	pendingPod := fixture.NewPod("pending", "vram=2Gi")
	pendingPod.Status.NominatedNodeName = "arc-0"
	cluster.Add(pendingPod)
	reader := view.NewReader(cluster.Clients())
	nodes, err := reader.ReadCards(t.Context(), view.CardQuery{})
	fixture.RequireNoError(t, err)

	for _, dimension := range []view.UsageDimension{view.ByPool, view.ByNamespace} {
		groups, err := reader.SummarizeCardGroups(t.Context(), nodes, view.UsageGrouping{By: dimension})

		fixture.RequireNoError(t, err)
		if totals := groups[0].CardTotals; totals.GrantedVRAM != 4*size.Gi || totals.BudgetedVRAM != 6*size.Gi {
			t.Errorf("by %s: GrantedVRAM = %s and BudgetedVRAM = %s, expected 4Gi and 6Gi",
				dimension, totals.GrantedVRAM, totals.BudgetedVRAM)
		}
	}
}

func TestNotesOmitTheOnlyContainerOfAPodOnSeveralCards(t *testing.T) {
	cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580, arc-b580]}]")
	cluster.Add(fixture.NewBoundPod(t, "trainer", "arc-0",
		grant.Grant{Container: "main", Card: "arc-0-0000-03-00-0", VRAM: 11960 * size.Mi, Exclusive: true},
		grant.Grant{Container: "main", Card: "arc-0-0000-04-00-0", VRAM: 11960 * size.Mi, Exclusive: true}))

	nodes, err := view.NewReader(cluster.Clients()).ReadCards(t.Context(), view.CardQuery{})

	fixture.RequireNoError(t, err)
	if diff := cmp.Diff([]string{"whole card"}, nodes[0].Cards[0].Allocations[0].Notes); diff != "" {
		t.Errorf("the notes differ (-expected +actual):\n%s", diff)
	}
}

func TestReadCardsListsCardsOnceWithReservation(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	addHeldRepack(cluster)

	nodes := readAllCards(t, view.NewReader(cluster.Clients()))

	listCount := 0
	for _, action := range cluster.Berth.Actions() {
		if action.Matches("list", "gpucards") {
			listCount++
		}
	}
	fixture.RequireNoError(t,
		fixture.CheckValue("the second card's budgets", nodes[1].Cards[0].BudgetedVRAM, 4*size.Gi),
		fixture.CheckValue("the number of lists of GPUCards", listCount, 1))
}
