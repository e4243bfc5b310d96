package state_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

// TestClusterMatchesModel applies random sequences of events to a Cluster and to a simple reference model.
func TestClusterMatchesModel(t *testing.T) {
	cards := fleet.NewGPUCards(fixture.ParseFleet(t, "nodes: [{name: n, count: 3, cards: [arc-b580, arc-a770]}]"))
	fixture.CheckProperty(t, 500, func(t *rapid.T) {
		model := &clusterModel{
			cluster:              state.NewCluster(),
			cards:                cards,
			presentCards:         sets.New[string](),
			pods:                 map[types.UID]podModel{},
			contentsByGeneration: map[uint64]string{},
		}
		t.Repeat(map[string]func(*rapid.T){
			"add card":    model.addCard,
			"remove card": model.removeCard,
			"assume pod":  model.assumePod,
			"release pod": model.releasePod,
			"bind pod":    model.bindPod,
			"delete pod":  model.deletePod,
			// The check is an action instead of an invariant, so that several changes can accumulate between two reads.
			"check": model.checkCluster,
		})
	})
}

// clusterModel has the cluster under test, and the plain maps from which its expected charges are summed.
type clusterModel struct {
	cluster *state.Cluster
	// cards are all the cards that can be added.
	cards        []v1alpha1.GPUCard
	presentCards sets.Set[string]
	pods         map[types.UID]podModel
	// contentsByGeneration describes every snapshot that has been read.
	contentsByGeneration map[uint64]string
}

type podModel struct {
	card    *v1alpha1.GPUCard
	budget  size.Bytes
	isBound bool
}

func (p podModel) buildRecord(podUID types.UID) grant.Record {
	return grant.Record{PodUID: podUID, Grants: []grant.Grant{{Card: p.card.Name, VRAM: p.budget}}}
}

func drawPod(t *rapid.T) *corev1.Pod {
	return fixture.NewPod(strconv.Itoa(rapid.IntRange(0, 7).Draw(t, "pod")), "")
}

func (m *clusterModel) drawCard(t *rapid.T) *v1alpha1.GPUCard {
	return &m.cards[rapid.IntRange(0, len(m.cards)-1).Draw(t, "card")]
}

func (m *clusterModel) drawPlacement(t *rapid.T) podModel {
	return podModel{card: m.drawCard(t), budget: size.Bytes(rapid.IntRange(1, 9).Draw(t, "GiB")) * size.Gi}
}

func (m *clusterModel) addCard(t *rapid.T) {
	card := m.drawCard(t)
	m.cluster.SetCard(card)
	m.presentCards.Insert(card.Name)
}

func (m *clusterModel) removeCard(t *rapid.T) {
	card := m.drawCard(t)
	m.cluster.RemoveCard(card.Name)
	m.presentCards.Delete(card.Name)
}

func (m *clusterModel) assumePod(t *rapid.T) {
	pod := drawPod(t)
	placement := m.drawPlacement(t)
	record := placement.buildRecord(pod.UID)
	m.cluster.SetUnboundAllocation(state.NewPodAllocation(pod, placement.card.Spec.NodeName, record, state.Assumed))
	if !m.pods[pod.UID].isBound {
		m.pods[pod.UID] = placement
	}
}

func (m *clusterModel) releasePod(t *rapid.T) {
	pod := drawPod(t)
	m.cluster.ReleaseAllocation(pod.UID, state.Assumed)
	if !m.pods[pod.UID].isBound {
		delete(m.pods, pod.UID)
	}
}

func (m *clusterModel) bindPod(t *rapid.T) {
	pod := drawPod(t)
	placement := m.drawPlacement(t)
	placement.isBound = true
	m.cluster.SetPod(fixture.BindPod(t, pod, placement.card.Spec.NodeName, placement.buildRecord(pod.UID)))
	m.pods[pod.UID] = placement
}

func (m *clusterModel) deletePod(t *rapid.T) {
	pod := drawPod(t)
	m.cluster.RemovePod(pod.UID)
	delete(m.pods, pod.UID)
}

func (m *clusterModel) checkCluster(t *rapid.T) {
	m.checkCharges(t)
	m.checkIndexesAndGenerations(t)
}

func (m *clusterModel) checkCharges(t *rapid.T) {
	expected := map[string]size.Bytes{}
	for name := range m.presentCards {
		expected[name] = 0
	}
	for _, pod := range m.pods {
		if m.presentCards.Has(pod.card.Name) {
			expected[pod.card.Name] += pod.budget
		}
	}
	actual := map[string]size.Bytes{}
	for _, node := range m.cluster.Nodes() {
		for _, card := range node.Cards {
			actual[card.Name] = card.ChargedVRAM
		}
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Fatalf("unexpected charges (-expected +actual):\n%s", diff)
	}
}

func (m *clusterModel) checkIndexesAndGenerations(t *rapid.T) {
	for index, node := range m.cluster.Nodes() {
		if node.Index != index {
			t.Fatalf("node %s has Index %d, expected %d", node.Name, node.Index, index)
		}
		if m.cluster.Node(node.Name) != node {
			t.Fatalf("Node and Nodes return different snapshots of node %s", node.Name)
		}
		contents := node.Name
		for _, card := range node.Cards {
			contents += fmt.Sprintf(" %s=%s", card.Name, card.ChargedVRAM)
		}
		if earlier, exists := m.contentsByGeneration[node.Generation]; exists && earlier != contents {
			t.Fatalf("generation %d is used for both %q and %q", node.Generation, earlier, contents)
		}
		m.contentsByGeneration[node.Generation] = contents
	}
}
