package view_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func readAllCards(t *testing.T, reader *view.Reader) []view.Node {
	t.Helper()
	nodes, err := reader.ReadCards(t.Context(), view.CardQuery{})
	fixture.RequireNoError(t, err)
	return nodes
}

func diffNodes(expected, actual []view.Node) string {
	return cmp.Diff(expected, actual, cmpopts.IgnoreFields(metav1.ObjectMeta{}, "ManagedFields"))
}

// waitForCurrentCards returns the first result of watchingReader that equals that of a Reader without a cache.
func waitForCurrentCards(t *testing.T, cluster *fakecluster.Cluster, watchingReader *view.Reader) []view.Node {
	t.Helper()
	expected := readAllCards(t, view.NewReader(cluster.Clients()))
	var actual []view.Node
	fixture.WaitUntil(t, func() error {
		actual = readAllCards(t, watchingReader)
		if diff := diffNodes(expected, actual); diff != "" {
			return errors.New("unexpected nodes (-expected +actual):\n" + diff)
		}
		return nil
	})
	return actual
}

func TestWatchingReaderFollowsEachKindOfChange(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	ctx := t.Context()
	pods := cluster.Kubernetes.CoreV1().Pods("default")
	nodes := cluster.Kubernetes.CoreV1().Nodes()
	cards := cluster.Berth.BerthV1alpha1().GPUCards()
	steps := []struct {
		name   string
		change func()
	}{
		{"add a tenant", func() { cluster.AddTenant(fixture.NewPod("first", "vram=8Gi"), firstCard, 8*size.Gi) }},
		{"add a tenant to the other node", func() { cluster.AddTenant(fixture.NewPod("second", "vram=8Gi"), secondCard, 8*size.Gi) }},
		{"add a policy", func() {
			cluster.Add(&v1alpha1.GPUPolicy{Name: "policy", Spec: v1alpha1.GPUPolicySpec{Reserved: new(resource.MustParse("1Gi"))}})
		}},
		{"nominate a pod", func() {
			cluster.Add(fixture.NewPod("nominated", "vram=2Gi", func(pod *corev1.Pod) { pod.Status.NominatedNodeName = "arc-0" }))
		}},
		{"add a tenant beside the nomination", func() { cluster.AddTenant(fixture.NewPod("third", "vram=1Gi"), firstCard, size.Gi) }},
		{"delete the nominated pod", func() { fixture.RequireNoError(t, pods.Delete(ctx, "nominated", metav1.DeleteOptions{})) }},
		{"finish a tenant", func() {
			pod, err := pods.Get(ctx, "first", metav1.GetOptions{})
			fixture.RequireNoError(t, err)
			pod.Status.Phase = corev1.PodSucceeded
			_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
			fixture.RequireNoError(t, err)
		}},
		{"cordon a card", func() { cluster.EditCard(firstCard, func(card *v1alpha1.GPUCard) { card.Spec.Unschedulable = true }) }},
		{"delete a Node", func() { fixture.RequireNoError(t, nodes.Delete(ctx, "arc-1", metav1.DeleteOptions{})) }},
		{"delete a card that has a tenant", func() { fixture.RequireNoError(t, cards.Delete(ctx, secondCard, metav1.DeleteOptions{})) }},
		{"delete the last object of a node", func() { fixture.RequireNoError(t, pods.Delete(ctx, "second", metav1.DeleteOptions{})) }},
	}
	watchingReader := newWatchingReader(t, cluster)
	old := waitForCurrentCards(t, cluster, watchingReader)

	for _, step := range steps {
		t.Log(step.name)
		step.change()
		current := waitForCurrentCards(t, cluster, watchingReader)
		if diffNodes(old, current) == "" {
			t.Fatalf("step %q changed no report", step.name)
		}
		old = current
	}
}

// addHeldRepack adds a GPURepack that reserves firstCard for a pending pod, and another card for the tenant of firstCard.
func addHeldRepack(cluster *fakecluster.Cluster) {
	tenant := fixture.NewPod("moved", "vram=4Gi", fixture.MarkPreemptible)
	tenant.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "owner", UID: "owner", Controller: new(true)}}
	cluster.AddTenant(tenant, firstCard, 4*size.Gi)
	pending := fixture.NewPod("pending", "vram=9Gi")
	cluster.Add(pending, &v1alpha1.GPURepack{
		Name: "repack",
		UID:  "repack",
		Spec: v1alpha1.GPURepackSpec{
			Pod:      v1alpha1.NewPodReference(pending),
			NodeName: "arc-0",
			Restart:  []v1alpha1.PodReference{v1alpha1.NewPodReference(tenant)},
		},
		Status: v1alpha1.GPURepackStatus{Phase: v1alpha1.RepackHeld},
	})
}

func TestWatchingReaderMovesReservationWhoseCardIsCordoned(t *testing.T) {
	cluster := fakecluster.New(t, "nodes: [{name: arc, count: 3, cards: [arc-b580]}]")
	cluster.AddTenant(fixture.NewPod("tenant", "vram=6Gi"), secondCard, 6*size.Gi)
	addHeldRepack(cluster)
	watchingReader := newWatchingReader(t, cluster)
	old := waitForCurrentCards(t, cluster, watchingReader)

	cluster.EditCard(secondCard, func(card *v1alpha1.GPUCard) { card.Spec.Unschedulable = true })
	moved := waitForCurrentCards(t, cluster, watchingReader)
	fixture.RequireNoError(t, cluster.Berth.BerthV1alpha1().GPURepacks().Delete(t.Context(), "repack", metav1.DeleteOptions{}))
	released := waitForCurrentCards(t, cluster, watchingReader)

	fixture.RequireNoError(t,
		fixture.CheckValue("the third card's budgets at first", old[2].Cards[0].BudgetedVRAM, 0),
		fixture.CheckValue("the third card's budgets after the cordon", moved[2].Cards[0].BudgetedVRAM, 4*size.Gi),
		fixture.CheckValue("the third card's budgets after the repack", released[2].Cards[0].BudgetedVRAM, 0))
}

func TestWatchingReaderReusesReportOnUnchangedNode(t *testing.T) {
	reservationsByName := map[string]func(*fakecluster.Cluster){
		"no reservation": func(*fakecluster.Cluster) {},
		"repack":         addHeldRepack,
		"nomination": func(cluster *fakecluster.Cluster) {
			cluster.Add(fixture.NewPod("nominated", "vram=2Gi", func(pod *corev1.Pod) { pod.Status.NominatedNodeName = "arc-0" }))
		},
	}
	for name, addReservation := range reservationsByName {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, "nodes: [{name: arc, count: 3, cards: [arc-b580]}]")
			cluster.EditCard("arc-2-0000-03-00-0", func(card *v1alpha1.GPUCard) { card.Spec.Unschedulable = true })
			addReservation(cluster)
			watchingReader := newWatchingReader(t, cluster)
			old := readAllCards(t, watchingReader)

			cluster.AddTenant(fixture.NewPod("tenant", "vram=1Gi"), secondCard, size.Gi)
			current := waitForCurrentCards(t, cluster, watchingReader)

			fixture.RequireNoError(t, fixture.CheckValue("the address of the cordoned card", &current[2].Cards[0], &old[2].Cards[0]))
		})
	}
}
