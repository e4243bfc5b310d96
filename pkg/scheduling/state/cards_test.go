package state_test

import (
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestComputeFootprint(t *testing.T) {
	newGrant := func(role grant.Role, order int, vram size.Bytes) grant.Grant {
		return grant.Grant{Card: cardName, VRAM: vram, Role: role, Order: order}
	}
	testCases := map[string]struct {
		grants   []grant.Grant
		expected size.Bytes
	}{
		"init containers run one at a time": {
			grants: []grant.Grant{
				newGrant(grant.RoleInit, 0, 10*size.Gi),
				newGrant(grant.RoleInit, 1, 10*size.Gi),
				newGrant(grant.RoleInit, 2, 10*size.Gi),
				newGrant(grant.RoleApp, 0, size.Gi),
			},
			expected: 10 * size.Gi,
		},
		"app containers and sidecars run together": {
			grants: []grant.Grant{
				newGrant(grant.RoleApp, 0, size.Gi),
				newGrant(grant.RoleApp, 0, 2*size.Gi),
				newGrant(grant.RoleSidecar, 0, 3*size.Gi),
			},
			expected: 6 * size.Gi,
		},
		"init container after a sidecar": {
			grants: []grant.Grant{
				newGrant(grant.RoleSidecar, 0, 3*size.Gi),
				newGrant(grant.RoleInit, 1, 5*size.Gi),
				newGrant(grant.RoleApp, 0, size.Gi),
			},
			expected: 8 * size.Gi,
		},
		"init container before a sidecar": {
			grants: []grant.Grant{
				newGrant(grant.RoleInit, 0, 5*size.Gi),
				newGrant(grant.RoleSidecar, 1, 3*size.Gi),
				newGrant(grant.RoleApp, 0, size.Gi),
			},
			expected: 5 * size.Gi,
		},
	}
	card := getCard(newCluster(t))
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			fixture.RequireNoError(t, fixture.CheckEqual(card.ComputeFootprint(testCase.grants).VRAM, testCase.expected))
		})
	}
}

func TestFreeVRAMCountsMeasuredUsage(t *testing.T) {
	cards := fixture.NewCards(t, sixteenGiCard)
	cards[0].Status.Usage = &v1alpha1.Usage{
		Ungranted: resource.MustParse("1Gi"),
		Containers: []v1alpha1.ContainerUsage{
			{PodUID: "above-budget", VRAM: resource.MustParse("5Gi")},
			{PodUID: "below-budget", VRAM: resource.MustParse("1Gi")},
			{PodUID: "deleted", VRAM: resource.MustParse("3Gi")},
		},
	}
	pods := []corev1.Pod{*newTenant(t, "above-budget", 2*size.Gi), *newTenant(t, "below-budget", 4*size.Gi)}

	// The card is charged the ungranted 1Gi, the usage of 5Gi and the budget of 4Gi.
	actual := getCard(state.NewFromObjects(nil, cards, pods)).FreeVRAM()
	fixture.RequireNoError(t, fixture.CheckEqual(actual, 6*size.Gi))
}

func TestUnreadableGrantMakesCardsNotReady(t *testing.T) {
	cluster := newCluster(t)
	malformedGrant := fixture.WithAnnotation(v1alpha1.AnnotationGrant, "{")

	cluster.SetPod(fixture.NewPod("non-gpu", "cpu=1", malformedGrant, fixture.WithNodeName(nodeName)))
	fixture.RequireNoError(t, fixture.CheckValue("ready with a non-GPU pod", getCard(cluster).IsReady(), true))

	cluster.SetPod(fixture.NewPod("tenant", "vram=8Gi", malformedGrant, fixture.WithNodeName(nodeName)))
	message := getCard(cluster).NotReadyMessage
	fixture.RequireNoError(t, fixture.CheckContains(message, "pod with UID tenant cannot be parsed"))

	cluster.RemovePod("tenant")
	fixture.RequireNoError(t, fixture.CheckValue("ready after the deletion", getCard(cluster).IsReady(), true))
}

func TestCardReadiness(t *testing.T) {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}
	testCases := map[string]struct {
		conditions      []metav1.Condition
		expectedMessage string
	}{
		"Ready":         {conditions: []metav1.Condition{ready}},
		"no conditions": {expectedMessage: "berth-controller has not set the Ready condition yet"},
		"not Ready": {
			conditions:      []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: "False", Reason: "Quarantined"}},
			expectedMessage: "Quarantined",
		},
		"not Healthy before Ready is updated": {
			conditions: []metav1.Condition{
				ready,
				{Type: v1alpha1.ConditionHealthy, Status: "False", Message: "wedged"},
			},
			expectedMessage: "wedged",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cards := fixture.NewCards(t, sixteenGiCard)
			cards[0].Status.Conditions = testCase.conditions
			card := getCard(state.NewFromObjects(nil, cards, nil))
			fixture.RequireNoError(t, fixture.CheckEqual(card.NotReadyMessage, testCase.expectedMessage))
		})
	}
}

func TestClassifyCardsBy(t *testing.T) {
	testCases := map[string]struct {
		selector             labels.Set
		expectedIsClassified bool
		expectedClassCount   int
	}{
		"label with a value per card": {selector: labels.Set{"asset": "7"}, expectedClassCount: 1},
		"label that no card has":      {selector: labels.Set{"absent": "7"}, expectedClassCount: 1},
		// The original class remains in the list.
		"label with two values": {selector: labels.Set{"pool": "1"}, expectedIsClassified: true, expectedClassCount: 3},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cards := fleet.NewGPUCards(fixture.ParseFleet(t, "nodes: [{name: n, count: 100, cards: [arc-b580]}]"))
			for index := range cards {
				cards[index].Labels["asset"] = strconv.Itoa(index)
				cards[index].Labels["pool"] = strconv.Itoa(index % 2)
			}
			cluster := state.NewFromObjects(nil, cards, nil)
			fixture.RequireNoError(t, fixture.CheckValue("the initial class count", len(cluster.CardClasses()), 1))

			isClassified := cluster.ClassifyCardsBy(testCase.selector.AsSelector())
			getClass := func(node string) *state.CardClass { return cluster.Node(node).Cards[0].Class }
			fixture.RequireNoError(t,
				fixture.CheckValue("the result", isClassified, testCase.expectedIsClassified),
				fixture.CheckValue("the class count", len(cluster.CardClasses()), testCase.expectedClassCount),
				fixture.CheckValue("the pools differ", getClass("n-0") != getClass("n-1"), testCase.expectedIsClassified),
				fixture.CheckValue("one pool has one class", getClass("n-0") == getClass("n-2"), true),
			)
		})
	}
}
