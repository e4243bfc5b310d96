package benchmark

import (
	"fmt"
	"testing"

	etcd "go.etcd.io/etcd/client/v3"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	cardsPerNode = 8
	// h100BudgetMi is the VRAM of an H100 that is available for budgets.
	h100BudgetMi = 81303

	// extendedVRAMResource is the total VRAM of a node, which is all that a scheduler without card awareness can count.
	extendedVRAMResource = "example.com/vram"
)

// testEnv is an API server with nodes and cards, but without kubelets, agents or controllers. It writes its objects
// directly to etcd, which takes seconds where the API takes many minutes.
type testEnv struct {
	*harness.Cluster
	etcdClient *etcd.Client
	nodes      []fleet.Node
}

// startEnv starts an API server, and stores the nodes in fleetYAML with agent Leases that last a day. It stores no cards.
func startEnv(b *testing.B, fleetYAML string) *testEnv {
	cluster := harness.StartCluster(b, fleetYAML, func(options *sandbox.Options) {
		options.APIServerOnly = true
	})
	env := &testEnv{
		Cluster:    cluster,
		etcdClient: cluster.ConnectToEtcd(),
		nodes:      ParseFleet(b, fleetYAML),
	}
	env.CreateObject(&corev1.Namespace{Name: unschedulableNamespace})

	var nodes []*corev1.Node
	var leases []*coordinationv1.Lease
	for i := range env.nodes {
		node := env.nodes[i].ToNodeObject()
		// 635Gi is cardsPerNode * h100BudgetMi, rounded down.
		node.Status.Capacity[extendedVRAMResource] = resource.MustParse("635Gi")
		node.Labels[corev1.LabelTopologyZone] = formatZone(i)
		nodes = append(nodes, node)
		leases = append(leases, &coordinationv1.Lease{
			Namespace: v1alpha1.DefaultNamespace,
			Name:      objectname.ForAgentLease(node.Name),
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity:       &node.Name,
				LeaseDurationSeconds: new(int32(86400)),
				RenewTime:            new(metav1.NowMicro()),
			},
		})
	}
	env.storeObjects(nodeKeyPrefix, nodes)
	env.storeObjects(leaseKeyPrefix, leases)
	return env
}

// startH100Env returns a testEnv with nodeCount nodes of eight H100s.
func startH100Env(b *testing.B, nodeCount int, migEnabled bool) *testEnv {
	template := captureH100Card(b, migEnabled)
	env := startEnv(b, formatH100Fleet(nodeCount, migEnabled))
	var cards []*v1alpha1.GPUCard
	for _, identity := range fleet.NewGPUCards(env.nodes) {
		card := template.DeepCopy()
		card.Name = identity.Name
		card.Labels[v1alpha1.LabelNode] = identity.Labels[v1alpha1.LabelNode]
		card.Spec = identity.Spec
		card.Status.Hardware.ID = identity.Status.Hardware.ID
		card.Status.Hardware.Address = identity.Status.Hardware.Address
		cards = append(cards, card)
	}
	env.storeObjects(cardKeyPrefix, cards)
	return env
}

func formatH100Fleet(nodeCount int, migEnabled bool) string {
	const format = "nodes: [{name: n, count: %d, cpu: 128, memory: 1Ti, cards: [{model: h100-80gb, count: %d, mig: %t}]}]"
	return fmt.Sprintf(format, nodeCount, cardsPerNode, migEnabled)
}

// captureH100Card runs a small sandbox, and returns an H100's GPUCard as the agent and the controller write it.
func captureH100Card(b *testing.B, migEnabled bool) *v1alpha1.GPUCard {
	c := harness.StartCluster(b, formatH100Fleet(1, migEnabled), harness.WithoutScheduler, harness.WithoutDefaultScheduler)
	var card v1alpha1.GPUCard
	c.WaitUntil(func() error {
		card = c.ListCards()[0]
		if card.Status.Usage == nil {
			return fmt.Errorf("card %s reports no usage", card.Name)
		}
		for _, condition := range card.Status.Conditions {
			if condition.Status == metav1.ConditionUnknown {
				return fmt.Errorf("condition %s of card %s is Unknown", condition.Type, card.Name)
			}
		}
		return nil
	})
	c.RequireNoError(c.Stop())
	return &card
}

// applyServerDefaults modifies object to what the API server would store.
func (e *testEnv) applyServerDefaults(object client.Object) {
	e.RequireNoError(e.Client.Create(e.Context(), object, client.DryRunAll))
}
