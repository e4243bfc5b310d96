package scaledown_test

import (
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/autoscaler"
	"github.com/berth-sh/berth/pkg/offline/scaledown"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

const delay = 10 * time.Minute

// testEnv is a pool of two nodes with one card of 11.9Gi each. Node a-0 has the tenant "small" of 2Gi, and node b-0 has
// its replica "large" of 7Gi.
type testEnv struct {
	t      *testing.T
	inputs scaledown.Inputs
	pool   *v1alpha1.GPUNodePool
}

func newTestEnv(t *testing.T) *testEnv {
	t.Helper()
	env := &testEnv{t: t}
	env.inputs.Pools = []v1alpha1.GPUNodePool{{Spec: v1alpha1.GPUNodePoolSpec{
		NodeSelector: map[string]string{"pool": "gpu"},
		ScaleDown:    &v1alpha1.ScaleDownPolicy{UtilizationThresholdPercent: 50, DelaySeconds: int32(delay.Seconds())},
	}}}
	env.pool = &env.inputs.Pools[0]
	env.addNode("a", "gpu")
	env.addNode("b", "gpu")
	env.addTenant("a", "small", "vram=2Gi", withController("StatefulSet", "service"))
	env.addTenant("b", "large", "vram=7Gi", withController("StatefulSet", "service"))
	return env
}

func formatNodeEntry(name, poolName string) string {
	return "{name: " + name + ", labels: {pool: " + poolName + "}, cards: [arc-b580]}"
}

// addNode adds the node <name>-0.
func (e *testEnv) addNode(name, poolName string) {
	added := simulate.NewObjectsFromFleet(fixture.ParseFleet(e.t, "nodes: ["+formatNodeEntry(name, poolName)+"]"))
	added.Nodes[0].UID = types.UID(name)
	e.inputs.Objects.Nodes = append(e.inputs.Objects.Nodes, added.Nodes...)
	e.inputs.Objects.Cards = append(e.inputs.Objects.Cards, added.Cards...)
}

// addTenant adds a ready, preemptible pod to the node <nodeName>-0.
func (e *testEnv) addTenant(nodeName, podName, limits string, options ...fixture.PodOption) {
	cluster := statefixture.NewCluster(e.t, formatNodeEntry(nodeName, "gpu"))
	options = append([]fixture.PodOption{fixture.MarkPreemptible}, options...)
	pod := statefixture.BindPod(e.t, cluster, nodeName+"-0", fixture.NewPod(podName, limits, options...))
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	e.inputs.Objects.Pods = append(e.inputs.Objects.Pods, *pod)
}

func (e *testEnv) getPod(name string) *corev1.Pod {
	pods := e.inputs.Objects.Pods
	return &pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Name == name })]
}

// addJobTenant adds a tenant of a Job to node a-0.
func (e *testEnv) addJobTenant(backoffLimit int32) {
	e.addTenant("a", "batch", "vram=1Gi", withController("Job", "batch"))
	e.getPod("batch").Spec.RestartPolicy = corev1.RestartPolicyNever
	job := batchv1.Job{UID: "batch", Spec: batchv1.JobSpec{BackoffLimit: &backoffLimit}, Status: batchv1.JobStatus{Active: 1}}
	e.inputs.Jobs = append(e.inputs.Jobs, job)
}

// addDrain adds a GPURepack for node a-0.
func (e *testEnv) addDrain(status v1alpha1.GPURepackStatus) {
	e.inputs.Objects.Repacks = append(e.inputs.Objects.Repacks, v1alpha1.GPURepack{
		Name:   scaledown.GetRepackName(&e.inputs.Objects.Nodes[0]),
		Spec:   v1alpha1.GPURepackSpec{NodeName: "a-0", Drain: &v1alpha1.NodeDrain{}},
		Status: status,
	})
}

// decideAt returns the decision of a new Planner at an offset from the start of the test.
func (e *testEnv) decideAt(offset time.Duration, previous scaledown.Decision) scaledown.Decision {
	return scaledown.NewPlanner(e.inputs).DecideForPool(e.pool, previous.UnderuseTimes, time.Unix(1000, 0).Add(offset))
}

func withController(kind, name string) fixture.PodOption {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
	}
}

func TestDecideForPoolChoosesNode(t *testing.T) {
	testCases := map[string]struct {
		modify            func(env *testEnv)
		expectedNode      string
		expectedMoveCount int
	}{
		"one node is underused": {
			modify:            func(*testEnv) {},
			expectedNode:      "a-0",
			expectedMoveCount: 1,
		},
		"the least used node is chosen": {
			modify: func(env *testEnv) {
				env.addNode("c", "gpu")
				env.addTenant("c", "tiny", "vram=1Gi", withController("StatefulSet", "service"))
			},
			expectedNode:      "c-0",
			expectedMoveCount: 1,
		},
		"a node that cannot be emptied is skipped": {
			modify: func(env *testEnv) {
				env.addNode("c", "gpu")
				env.addTenant("c", "bare", "vram=1Gi")
			},
			expectedNode:      "a-0",
			expectedMoveCount: 1,
		},
		"the tenant of a DaemonSet stays": {
			modify:            func(env *testEnv) { env.addTenant("a", "daemon", "vram=1Gi", withController("DaemonSet", "daemon")) },
			expectedNode:      "a-0",
			expectedMoveCount: 1,
		},
		"a Job with a retry needs no other replica": {
			modify:            func(env *testEnv) { env.addJobTenant(1) },
			expectedNode:      "a-0",
			expectedMoveCount: 2,
		},
		"an empty node outside the pools is a target": {
			modify: func(env *testEnv) {
				env.addTenant("b", "filler", "vram=4Gi")
				env.addNode("c", "none")
			},
			expectedNode:      "a-0",
			expectedMoveCount: 1,
		},
		"a drain that failed before any eviction is repeated": {
			modify:            func(env *testEnv) { env.addDrain(v1alpha1.GPURepackStatus{Phase: v1alpha1.RepackFailed}) },
			expectedNode:      "a-0",
			expectedMoveCount: 1,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			testCase.modify(env)

			decision := env.decideAt(delay, env.decideAt(0, scaledown.Decision{}))

			if decision.Node == nil {
				t.Fatalf("no node was chosen: %s", decision.Message)
			}
			fixture.RequireNoError(t,
				fixture.CheckValue("node", decision.Node.Name, testCase.expectedNode),
				fixture.CheckValue("move count", len(decision.Moves), testCase.expectedMoveCount))
			for _, move := range decision.Moves {
				if move.To.Node == decision.Node.Name {
					t.Errorf("pod %s moves to the node that is emptied", move.Pod)
				}
			}
		})
	}
}

func TestDecideForPoolChoosesNoNode(t *testing.T) {
	// The keys are parts of the expected messages.
	testCases := map[string]func(env *testEnv){
		"No node has less than 10%": func(env *testEnv) { env.pool.Spec.ScaleDown.UtilizationThresholdPercent = 10 },
		"No node has less than 50%": func(env *testEnv) { env.inputs.Objects.Cards[0].Status.Conditions = nil },
		"minNodes, which is 2":      func(env *testEnv) { env.pool.Spec.ScaleDown.MinNodes = 2 },
		"has requested nodes":       func(env *testEnv) { env.pool.Status.RequestedNodes = 1 },
		"or is unable to": func(env *testEnv) {
			env.pool.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionAbleToScaleUp, Status: metav1.ConditionFalse}}
		},
		"Node c-0 is empty":              func(env *testEnv) { env.addNode("c", "gpu") },
		"A GPURepack is emptying a node": func(env *testEnv) { env.addDrain(v1alpha1.GPURepackStatus{}) },
		"it was not removed after":       func(env *testEnv) { env.addDrain(v1alpha1.GPURepackStatus{Phase: v1alpha1.RepackDone}) },
		"delete that to try again": func(env *testEnv) {
			env.addDrain(v1alpha1.GPURepackStatus{Phase: v1alpha1.RepackFailed, EvictUntil: metav1.Unix(1, 0)})
		},
		"it is cordoned": func(env *testEnv) { env.inputs.Objects.Nodes[0].Spec.Unschedulable = true },
		"it has the annotation karpenter.sh/do-not-disrupt": func(env *testEnv) {
			env.inputs.Objects.Nodes[0].Annotations = map[string]string{autoscaler.AnnotationDoNotDisrupt: "true"}
		},
		"pod default/small would fit no other node": func(env *testEnv) { env.addTenant("b", "filler", "vram=4Gi") },
		"pod default/fixed is not preemptible": func(env *testEnv) {
			env.addTenant("a", "fixed", "vram=1Gi", fixture.WithAnnotation(v1alpha1.AnnotationPreemptible, "false"))
		},
		"pod default/bare has no controller":  func(env *testEnv) { env.addTenant("a", "bare", "vram=1Gi") },
		"pod default/batch has no controller": func(env *testEnv) { env.addJobTenant(0) },
		"pod default/web has no card": func(env *testEnv) {
			env.inputs.Objects.Pods = append(env.inputs.Objects.Pods, *fixture.NewPod("web", "", fixture.WithNodeName("a-0")))
		},
		"pod default/small has a claim":          func(env *testEnv) { fixture.WithVolumeClaim("data")(env.getPod("small")) },
		"pod default/small has no ready replica": func(env *testEnv) { env.getPod("large").Status.Conditions = nil },
		"pod default/pair-0 has no ready replica": func(env *testEnv) {
			env.addTenant("a", "pair-0", "vram=1Gi", withController("StatefulSet", "pair"))
			env.addTenant("a", "pair-1", "vram=1Gi", withController("StatefulSet", "pair"))
		},
		"pod default/small belongs to a group": func(env *testEnv) {
			env.getPod("small").Labels = map[string]string{"leaderworkerset.sigs.k8s.io/name": "service"}
		},
		"pod default/small has the annotation cluster-autoscaler.kubernetes.io/safe-to-evict": func(env *testEnv) {
			env.getPod("small").Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false"
		},
		"a PodDisruptionBudget does not allow": func(env *testEnv) {
			spec := policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}
			env.inputs.PDBs = []*policyv1.PodDisruptionBudget{{Namespace: metav1.NamespaceDefault, Spec: spec}}
		},
		"pod default/nominated would remain on the node": func(env *testEnv) {
			pod := fixture.NewPod("nominated", "vram=1Gi")
			pod.Status.NominatedNodeName = "a-0"
			env.inputs.Objects.Pods = append(env.inputs.Objects.Pods, *pod)
		},
		"would move to the empty node c-0": func(env *testEnv) {
			env.addTenant("b", "filler", "vram=4Gi")
			env.addNode("c", "other")
			otherPool := v1alpha1.GPUNodePool{Spec: v1alpha1.GPUNodePoolSpec{NodeSelector: map[string]string{"pool": "other"}}}
			env.inputs.Pools = append(env.inputs.Pools, otherPool)
		},
	}
	for expectedMessage, modify := range testCases {
		t.Run(expectedMessage, func(t *testing.T) {
			env := newTestEnv(t)
			modify(env)

			decision := env.decideAt(delay, env.decideAt(0, scaledown.Decision{}))

			fixture.RequireNoError(t,
				fixture.CheckContains(decision.Message, expectedMessage),
				fixture.CheckValue("node", decision.Node, nil))
		})
	}
}

func TestDecideForPoolWaitsForFullDelayAfterScaleUp(t *testing.T) {
	env := newTestEnv(t)
	decision := env.decideAt(0, scaledown.Decision{})
	env.pool.Status.RequestedNodes = 1
	decision = env.decideAt(delay, decision)
	env.pool.Status.RequestedNodes = 0
	decision = env.decideAt(2*delay, decision)

	beforeDelay := env.decideAt(3*delay-time.Second, decision)
	afterDelay := env.decideAt(3*delay, beforeDelay)

	fixture.RequireNoError(t,
		fixture.CheckValue("reason before the delay", beforeDelay.Reason, v1alpha1.ReasonWaitingForDelay),
		fixture.CheckValue("reason after the delay", afterDelay.Reason, v1alpha1.ReasonDraining))
}

func TestPlannerStartsOneDrain(t *testing.T) {
	env := newTestEnv(t)
	times := env.decideAt(0, scaledown.Decision{}).UnderuseTimes
	planner := scaledown.NewPlanner(env.inputs)

	first := planner.DecideForPool(env.pool, times, time.Now())
	second := planner.DecideForPool(env.pool, times, time.Now())

	if first.Node == nil || second.Node != nil {
		t.Errorf("the decisions chose the nodes %v and %v, expected only the first to choose one", first.Node, second.Node)
	}
}
