package state_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

// The names that fixture.NewCards gives to its node and to the first Intel card.
const (
	nodeName = "n-0"
	cardName = "n-0-0000-03-00-0"
)

// sixteenGiCard is a fixture.NewCards entry for a card that is not in MIG mode.
const sixteenGiCard = "{model: lab, vendor: intel, vram: 16Gi}"

// newCluster returns a cluster with one node that has one sixteenGiCard.
func newCluster(t *testing.T) *state.Cluster {
	t.Helper()
	return state.NewFromObjects(nil, fixture.NewCards(t, sixteenGiCard), nil)
}

// getCard returns the card of a cluster from newCluster.
func getCard(cluster *state.Cluster) *state.CardSnapshot {
	return &cluster.Node(nodeName).Cards[0]
}

func newRecord(podUID types.UID, budget size.Bytes) grant.Record {
	return grant.Record{PodUID: podUID, Grants: []grant.Grant{{Container: "main", Card: cardName, VRAM: budget}}}
}

// newTenant returns a pod that is bound with a budget on the card.
func newTenant(t *testing.T, name string, budget size.Bytes) *corev1.Pod {
	t.Helper()
	return fixture.BindPod(t, fixture.NewPod(name, ""), nodeName, newRecord(types.UID(name), budget))
}

// withController makes the pod belong to the StatefulSet "llm".
func withController(pod *corev1.Pod) {
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "llm", UID: "llm", Controller: new(true)}}
}
