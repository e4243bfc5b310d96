package resize

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	nodeName     = "n-0"
	cardCapacity = 12 * size.Gi
)

// testNode is a node whose cards "a" and "b" each have cardCapacity. Pod names are also UIDs.
type testNode struct {
	t       *testing.T
	cluster *state.Cluster
	cards   map[string]*v1alpha1.GPUCard
	pods    map[string]*corev1.Pod
	records map[string]*grant.Record

	exitingPods sets.Set[types.UID]
	// reservedGrants is the subject's earlier reservation, in the syntax of parseGrants.
	reservedGrants string
}

func newTestNode(t *testing.T) *testNode {
	t.Helper()
	node := &testNode{
		t:           t,
		cluster:     state.NewCluster(),
		cards:       map[string]*v1alpha1.GPUCard{},
		pods:        map[string]*corev1.Pod{},
		records:     map[string]*grant.Record{},
		exitingPods: sets.New[types.UID](),
	}
	for _, name := range []string{"a", "b"} {
		cards := fixture.NewCards(t, "arc-b580")
		reservedVRAM := state.NewFromObjects(nil, cards, nil).Node(nodeName).Cards[0].ReservedVRAM()
		card := &cards[0]
		card.Name = name
		card.Status.Hardware.VRAM = new((cardCapacity + reservedVRAM).Quantity())
		card.Status.SupportsResize = true
		card.Status.Usage = &v1alpha1.Usage{}
		node.cards[name] = card
	}
	return node
}

// parseGrants parses a list such as "main=8Gi>4Gi@b sidecar=1Gi", in which the shrink target and the card are optional.
// The default card is "a".
func parseGrants(text string) []grant.Grant {
	var grants []grant.Grant
	for field := range strings.FieldsSeq(text) {
		containerName, rest, _ := strings.Cut(field, "=")
		sizes, cardName, _ := strings.Cut(rest, "@")
		vram, shrinkTarget, _ := strings.Cut(sizes, ">")
		grants = append(grants, grant.Grant{
			Container:    containerName,
			Card:         cmp.Or(cardName, "a"),
			VRAM:         size.FromQuantity(new(resource.MustParse(vram))),
			ShrinkTarget: size.FromQuantity(new(resource.MustParse(cmp.Or(shrinkTarget, "0")))),
		})
	}
	return grants
}

// formatGrants is the inverse of parseGrants.
func formatGrants(grants []grant.Grant) string {
	var fields []string
	for _, granted := range grants {
		field := granted.Container + "=" + granted.VRAM.ExactString()
		if granted.ShrinkTarget > 0 {
			field += ">" + granted.ShrinkTarget.ExactString()
		}
		if granted.Card != "a" {
			field += "@" + granted.Card
		}
		fields = append(fields, field)
	}
	return strings.Join(fields, " ")
}

func formatNames(allocations []*state.PodAllocation) string {
	var names []string
	for _, allocation := range allocations {
		names = append(names, allocation.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func resizeTo(containerName, budget string) fixture.PodOption {
	return fixture.WithAnnotation(request.GetResizeKey(containerName), budget)
}

// atRevision sets the revision of the pod's grant, which addPod reads from the pod's generation.
func atRevision(revision int64) fixture.PodOption {
	return func(pod *corev1.Pod) { pod.Generation = revision }
}

func withPhase(phase corev1.PodPhase) fixture.PodOption {
	return func(pod *corev1.Pod) { pod.Status.Phase = phase }
}

func markInProgress(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{Status{Cause: CauseAwaitingAgent}.BuildCondition()}
}

// addPod adds a tenant. The fields of its grants that parseGrants does not set come from its limits.
func (n *testNode) addPod(name, limits, grants string, options ...fixture.PodOption) {
	n.t.Helper()
	pod := fixture.NewPod(name, limits, options...)
	record := &grant.Record{PodUID: pod.UID, Revision: pod.Generation, Grants: parseGrants(grants)}
	record.Preemptible = request.IsPreemptible(pod.Annotations)
	declared, err := request.Parse(&corev1.Pod{Spec: pod.Spec})
	fixture.RequireNoError(n.t, err)
	for _, cardRequest := range declared.ListCardRequests() {
		for index := range record.Grants {
			if granted := &record.Grants[index]; granted.Container == cardRequest.Container {
				granted.Lifetime = cardRequest.Lifetime
				granted.BurstLimit = cardRequest.BurstLimit
				granted.Exclusive = cardRequest.Kind == request.KindWholeCard
			}
		}
	}
	n.pods[name] = pod
	n.records[name] = record
}

func (n *testNode) nominate(grants string, priority int32, kind state.NominationKind) {
	pod := fixture.NewPod("nominated", "", fixture.WithPriority(priority))
	allocation := state.NewPodAllocation(pod, nodeName, grant.Record{PodUID: pod.UID, Grants: parseGrants(grants)}, state.Nominated)
	allocation.Nomination = kind
	n.cluster.SetUnboundAllocation(allocation)
}

// setUsage sets the usage of a pod's container "main" on card "a".
func (n *testNode) setUsage(podName, vram string) {
	usage := n.cards["a"].Status.Usage
	usage.Containers = append(usage.Containers,
		v1alpha1.ContainerUsage{PodUID: types.UID(podName), Container: "main", VRAM: resource.MustParse(vram)})
}

func (n *testNode) setQuota(hard string) {
	n.cluster.SetResourceQuota(&corev1.ResourceQuota{
		Namespace: metav1.NamespaceDefault,
		Name:      "vram",
		Spec:      corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"requests.berth.sh/vram": resource.MustParse(hard)}},
	})
}

// acknowledge adds the agent's report of the budget of a pod's container "main" on card "a".
func (n *testNode) acknowledge(podName string, revision int64, vram, message string) {
	status := &n.cards["a"].Status
	status.Budgets = append(status.Budgets, v1alpha1.AppliedBudget{
		PodUID:    types.UID(podName),
		Container: "main",
		Revision:  revision,
		VRAM:      resource.MustParse(vram),
		Message:   message,
	})
}

// buildInput returns the input for the pod "subject".
func (n *testNode) buildInput() Input {
	for _, card := range n.cards {
		n.cluster.SetCard(card)
	}
	for name, pod := range n.pods {
		n.cluster.SetPod(fixture.BindPod(n.t, pod, nodeName, *n.records[name]))
	}
	pod := n.pods["subject"]
	tenant := n.cluster.Allocation(pod.UID)
	return Input{
		Pod:            pod,
		Spec:           BuildSpec(pod, tenant.Grants, nil),
		Tenant:         tenant,
		ReservedGrants: parseGrants(n.reservedGrants),
		Node:           n.cluster.Node(nodeName),
		GetCardStatus: func(cardName string) *v1alpha1.GPUCardStatus {
			if card := n.cards[cardName]; card != nil {
				return &card.Status
			}
			return nil
		},
		Quota:       n.cluster.ComputeTenantQuota(pod.UID),
		ExitingPods: n.exitingPods,
		IsStarting: func(tenant *state.PodAllocation) bool {
			return n.pods[tenant.Name].Status.Phase == corev1.PodPending
		},
	}
}
