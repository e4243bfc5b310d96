package scaleup

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

// testTimeout is that of fixture.NewNodePool.
const testTimeout = 15 * time.Minute

// testPool stores what the API server would for one pool, and applies the decisions of each pass.
type testPool struct {
	t            *testing.T
	object       *v1alpha1.GPUNodePool
	nodes        []corev1.Node
	cards        []v1alpha1.GPUCard
	placeholders []*corev1.Pod
	use          nodeUse
	now          time.Time
	createdCount int
}

func newTestPool(t *testing.T) *testPool {
	t.Helper()
	return &testPool{
		t:      t,
		object: fixture.NewNodePool(t, "gpu", "{model: a30, count: 2}"),
		use:    newNodeUse(nil),
		now:    time.Unix(1_000_000, 0),
	}
}

// runPass runs one pass with a backlog that needs neededCount nodes.
func (p *testPool) runPass(neededCount int) *poolRequests {
	p.t.Helper()
	pool, err := nodeplan.NewPool(p.object, p.nodes, p.cards, p.now)
	fixture.RequireNoError(p.t, err)
	requests := newPoolRequests(pool, p.placeholders, p.now)
	requests.applyPlan(make([]nodeplan.PlannedNode, min(neededCount, pool.MaxPlannedCount)), p.use)

	p.placeholders = slices.DeleteFunc(p.placeholders, func(pod *corev1.Pod) bool { return slices.Contains(requests.toDelete, pod) })
	for _, pod := range requests.toCreate {
		pod.Name = fmt.Sprint("placeholder-", p.createdCount)
		p.createdCount++
		p.placeholders = append(p.placeholders, pod)
	}
	p.object.Status = requests.buildStatus(nil, nil)
	return requests
}

// addNode adds a node with cardCount Ready cards, and binds the first unbound placeholder to it.
func (p *testPool) addNode(name string, cardCount int) string {
	p.t.Helper()
	fleetNodes := fixture.ParseFleet(p.t, fmt.Sprintf("nodes: [{name: %s, labels: {pool: gpu}, cards: [{model: a30, count: %d}]}]", name, cardCount))
	node := fleetNodes[0].ToNodeObject()
	node.CreationTimestamp = metav1.NewTime(p.now)
	p.nodes = append(p.nodes, *node)
	p.cards = append(p.cards, fleet.NewGPUCards(fleetNodes)...)
	index := slices.IndexFunc(p.placeholders, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
	p.placeholders[index].Spec.NodeName = node.Name
	return node.Name
}

func (p *testPool) requireState(expectedPlaceholderCount int, expectedReason string, substrings ...string) {
	p.t.Helper()
	condition := p.object.Status.Conditions[0]
	fixture.RequireNoError(p.t,
		fixture.CheckValue("placeholder count", len(p.placeholders), expectedPlaceholderCount),
		fixture.CheckValue("reason", condition.Reason, expectedReason),
		fixture.CheckContains(condition.Message, substrings...))
}

func TestRepeatedPassWritesNothing(t *testing.T) {
	p := newTestPool(t)
	p.runPass(3)
	p.now = p.now.Add(time.Minute)
	requests := p.runPass(3)
	p.requireState(3, v1alpha1.ReasonNodesRequested)
	fixture.RequireNoError(t,
		fixture.CheckValue("writes", len(requests.toCreate)+len(requests.toDelete), 0),
		fixture.CheckValue("next deadline", requests.findNextDeadline(p.now.Add(time.Hour)).Sub(p.now), testTimeout-time.Minute))
}

func TestSmallerDemandKeepsBoundPlaceholder(t *testing.T) {
	p := newTestPool(t)
	p.runPass(3)
	slices.Reverse(p.placeholders)
	nodeName := p.addNode("starting", 0)
	slices.Reverse(p.placeholders)
	p.runPass(1)
	p.requireState(1, v1alpha1.ReasonNodesRequested)
	fixture.RequireNoError(t, fixture.CheckEqual(p.placeholders[0].Spec.NodeName, nodeName))
}

func TestReplacementAfterAnotherNodeStarts(t *testing.T) {
	expectedCreatedCounts := map[v1alpha1.Autoscaler]int{v1alpha1.AutoscalerClusterAutoscaler: 3, v1alpha1.AutoscalerKarpenter: 2}
	for autoscaler, expectedCreatedCount := range expectedCreatedCounts {
		t.Run(string(autoscaler), func(t *testing.T) {
			p := newTestPool(t)
			p.object.Spec.Autoscaler = autoscaler
			requestTime := p.now
			p.runPass(2)
			p.now = p.now.Add(time.Minute)
			p.use.occupied.Insert(p.addNode("first", 2))
			p.runPass(1)
			p.requireState(1, v1alpha1.ReasonNodesRequested)
			fixture.RequireNoError(t,
				fixture.CheckValue("created placeholders", p.createdCount, expectedCreatedCount),
				fixture.CheckValue("start of the timeout", getSince(p.placeholders[0]).Unix(), requestTime.Unix()))
		})
	}
}

func TestReplacementAfterTemplateChanges(t *testing.T) {
	p := newTestPool(t)
	p.runPass(1)
	p.object.Spec.Template.CPU = resource.MustParse("15")
	p.object.Generation++
	for range 2 {
		p.runPass(1)
		p.requireState(1, v1alpha1.ReasonNodesRequested)
	}
	fixture.RequireNoError(t, fixture.CheckValue("created placeholders", p.createdCount, 2))
}

func TestBackoffDoublesAndEndsWithSuccess(t *testing.T) {
	p := newTestPool(t)
	for _, expectedMinutes := range []int{5, 10, 20, 40, 60, 60} {
		p.runPass(2)
		p.requireState(2, v1alpha1.ReasonNodesRequested)
		p.now = p.now.Add(testTimeout)
		p.runPass(2)
		p.requireState(0, v1alpha1.ReasonBackoff, "No node joined within 15m0s", "kubectl events -n ", " --for pod/placeholder-")
		until := p.object.Status.Backoff.Until.Time
		fixture.RequireNoError(t, fixture.CheckValue("minutes of backoff", int(until.Sub(p.now).Minutes()), expectedMinutes))

		p.now = until.Add(-time.Second)
		p.runPass(2)
		p.requireState(0, v1alpha1.ReasonBackoff)
		p.now = until
	}
	p.runPass(1)
	p.use.occupied.Insert(p.addNode("late", 2))
	p.runPass(0)
	p.requireState(0, v1alpha1.ReasonNoNodesNeeded)
	fixture.RequireNoError(t, fixture.CheckValue("backoff", p.object.Status.Backoff, nil))
}

func TestNodeThatDoesNotMatchTemplateCausesBackoff(t *testing.T) {
	t.Run("too few cards", func(t *testing.T) {
		p := newTestPool(t)
		p.runPass(1)
		p.addNode("small", 1)
		p.runPass(1)
		p.requireState(1, v1alpha1.ReasonNodesRequested)
		p.now = p.now.Add(testTimeout)
		p.runPass(1)
		p.requireState(0, v1alpha1.ReasonBackoff, "Node small-0 did not start within 15m0s: it has 1 Ready card, and the template has 2.")
	})
	t.Run("unknown taint", func(t *testing.T) {
		p := newTestPool(t)
		p.runPass(1)
		p.addNode("tainted", 2)
		p.nodes[0].Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
		p.placeholders[0].Spec.NodeName = ""
		p.now = p.now.Add(testTimeout)
		p.runPass(1)
		p.requireState(0, v1alpha1.ReasonBackoff, "it has the taint gpu:NoSchedule, which the template lacks.")
	})
	t.Run("no pod fits", func(t *testing.T) {
		p := newTestPool(t)
		p.runPass(1)
		p.addNode("other", 2)
		p.runPass(1)
		p.requireState(0, v1alpha1.ReasonBackoff, "The new node other-0 fits none of the pods")
	})
	t.Run("no pod fits, and the pool has reached its maximum", func(t *testing.T) {
		p := newTestPool(t)
		p.object.Spec.MaxNodes = 1
		p.runPass(1)
		p.addNode("other", 2)
		p.use.addResults([]nodeplan.Result{{Outcome: nodeplan.ExceedsLimit, PoolNames: []string{p.object.Name}}})
		p.runPass(1)
		p.requireState(0, v1alpha1.ReasonBackoff, "The new node other-0 fits none of the pods")
	})
	t.Run("only the tenant of a DaemonSet fits", func(t *testing.T) {
		p := newTestPool(t)
		p.runPass(1)
		daemon := &state.PodAllocation{Rollout: workload.Rollout{Kind: workload.RolloutDaemonSet}}
		p.use = newNodeUse([]*state.NodeSnapshot{{Name: p.addNode("other", 2), Allocations: []*state.PodAllocation{daemon}}})
		p.runPass(1)
		p.requireState(0, v1alpha1.ReasonBackoff, "The new node other-0 fits none of the pods")
	})
}

func TestEmptyNodeIsRetainedForPlannedPods(t *testing.T) {
	startWithRetainedNode := func(t *testing.T) (p *testPool, nodeName string) {
		t.Helper()
		p = newTestPool(t)
		p.runPass(1)
		nodeName = p.addNode("first", 2)
		p.use.planned.Insert(nodeName)
		for range 2 {
			p.runPass(0)
			p.requireState(1, v1alpha1.ReasonNoNodesNeeded)
		}
		retaining := p.placeholders[0]
		fixture.RequireNoError(t,
			fixture.CheckValue("node", retaining.Spec.NodeName, nodeName),
			fixture.CheckValue("request count", len(retaining.Spec.Containers[0].Resources.Requests), 0))
		return p, nodeName
	}
	t.Run("until a tenant is bound", func(t *testing.T) {
		p, nodeName := startWithRetainedNode(t)
		p.use.occupied.Insert(nodeName)
		p.runPass(0)
		p.requireState(0, v1alpha1.ReasonNoNodesNeeded)
	})
	t.Run("until the demand is gone", func(t *testing.T) {
		p, _ := startWithRetainedNode(t)
		p.use.planned.Clear()
		p.runPass(0)
		p.requireState(0, v1alpha1.ReasonNoNodesNeeded)
	})
	t.Run("until the timeout", func(t *testing.T) {
		p, _ := startWithRetainedNode(t)
		p.now = p.now.Add(testTimeout)
		p.runPass(0)
		p.requireState(0, v1alpha1.ReasonBackoff, "were not bound within 15m0s")
	})
}

func TestEmptyNodeWithoutPlaceholderIsRetainedForGang(t *testing.T) {
	p := newTestPool(t)
	p.runPass(2)
	nodeName := p.addNode("first", 2)
	p.placeholders[0].Spec.NodeName = ""
	p.use.addResults([]nodeplan.Result{{Outcome: nodeplan.NeedsNode, ExistingNodeNames: []string{nodeName}}})
	for range 2 {
		p.runPass(1)
		p.requireState(2, v1alpha1.ReasonNodesRequested)
	}
	retainingPods := slices.DeleteFunc(slices.Clone(p.placeholders), func(pod *corev1.Pod) bool { return !isRetainingPod(pod) })
	fixture.RequireNoError(t, fixture.CheckValue("retaining pod count", len(retainingPods), 1))
	fixture.RequireNoError(t, fixture.CheckValue("retained node", retainingPods[0].Spec.NodeName, nodeName))
}

func TestRejectedPlaceholderIsReported(t *testing.T) {
	p := newTestPool(t)
	p.object.Status = p.runPass(1).buildStatus(nil, errors.New("exceeded quota"))
	p.requireState(1, v1alpha1.ReasonRequestRejected, "exceeded quota")
	fixture.RequireNoError(t, fixture.CheckValue("requested nodes", p.object.Status.RequestedNodes, 0))
}
