package reservation_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

// borrowerNode is a node with one 12 GB card and an idle burstable tenant of priority 0.
type borrowerNode struct {
	cluster  *state.Cluster
	card     *v1alpha1.GPUCard
	borrower *corev1.Pod
}

func newBorrowerNode(t *testing.T) *borrowerNode {
	t.Helper()
	cluster, cards := statefixture.NewClusterWithCards(t, "{name: n, cards: [arc-b580]}")
	borrower := statefixture.BindPod(t, cluster, "n-0", fixture.NewPod("borrower", "vram=11Gi vram-min=1Gi"))
	return &borrowerNode{cluster: cluster, card: &cards[0], borrower: borrower}
}

func (n *borrowerNode) reportUsage(vram string) {
	n.cluster.SetCard(fixture.ReportUsage(n.card, n.borrower, "main", vram))
}

func (n *borrowerNode) canFit(t *testing.T, pod *corev1.Pod) bool {
	t.Helper()
	view := n.cluster.Node("n-0").ViewFor(n.cluster.ResolvePendingPod(pod))
	_, fits := fit.FindPlan(view, statefixture.ParseRequest(t, pod))
	return fits
}

func (n *borrowerNode) reservePod(t *testing.T, pod *corev1.Pod) bool {
	t.Helper()
	podSet := reservation.PodSet{Pod: pod, Request: statefixture.ParseRequest(t, pod), Count: 1, Key: state.NewPodKey(pod)}
	owner := state.ReservationOwner{Kind: state.KindWorkload, Name: "job", UID: "job"}
	_, isReserved := reservation.ReservePodSets(planner.New(n.cluster), owner, []reservation.PodSet{podSet}, nil)
	return isReserved
}

func TestReservePodSetsTakesBorrowedVRAMOnlyAtHigherPriority(t *testing.T) {
	node := newBorrowerNode(t)
	node.reportUsage("10Gi")
	fixture.RequireNoError(t,
		fixture.CheckValue("reserved at equal priority", node.reservePod(t, fixture.NewPod("equal", "vram=8Gi")), false),
		fixture.CheckValue("reserved at higher priority",
			node.reservePod(t, fixture.NewPod("higher", "vram=8Gi", fixture.WithPriority(1))), true),
	)
}

func TestReservationPrecedesLaterBorrowing(t *testing.T) {
	node := newBorrowerNode(t)
	pod := fixture.NewPod("job", "vram=8Gi")
	fixture.RequireNoError(t, fixture.CheckValue("reserved", node.reservePod(t, pod), true))
	node.reportUsage("10Gi")
	fixture.RequireNoError(t,
		fixture.CheckValue("the reserved pod fits", node.canFit(t, pod), true),
		fixture.CheckValue("another pod fits", node.canFit(t, fixture.NewPod("other", "vram=2Gi")), false),
	)
}

func TestNominateTakesVRAMThatWasBorrowedFromVictim(t *testing.T) {
	node := newBorrowerNode(t)
	victim := statefixture.BindPod(t, node.cluster, "n-0", fixture.NewPod("victim", "vram=8Gi", fixture.WithPriority(-1)))
	node.reportUsage("5Gi")
	isVictim := func(allocation *state.PodAllocation) bool { return allocation.PodUID == victim.UID }
	preemptor := fixture.NewPod("preemptor", "vram=8Gi")
	isNominated := reservation.Nominate(node.cluster, preemptor, "n-0", isVictim, time.Time{})
	node.cluster.RemovePod(victim.UID)
	fixture.RequireNoError(t,
		fixture.CheckValue("nominated", isNominated, true),
		fixture.CheckValue("the preemptor fits", node.canFit(t, preemptor), true),
	)
}

// A pod that waits for a borrower has a nominated node too, which must not make it a preemptor after a restart.
func TestRestoreNominationsLeavesBorrowedVRAM(t *testing.T) {
	node := newBorrowerNode(t)
	node.reportUsage("10Gi")
	pod := fixture.NewPod("waiting", "vram=8Gi")
	pod.Status.NominatedNodeName = "n-0"
	reservation.RestoreNominations(node.cluster, []*corev1.Pod{node.borrower, pod}, time.Time{}, time.Minute)
	fixture.RequireNoError(t,
		fixture.CheckValue("awaits completion", node.cluster.Allocation(pod.UID).IsAwaitingCompletion(), true),
		fixture.CheckValue("fits while the VRAM is borrowed", node.canFit(t, pod), false),
	)
	node.reportUsage("1Gi")
	fixture.RequireNoError(t, fixture.CheckValue("fits after the release", node.canFit(t, pod), true))
}
