package nodeplan_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/test/fixture"
)

// oneMember is a fleet with one node of the pool "large".
const oneMember = "nodes: [{name: member, labels: {pool: large}, cards: [" + largeCard + "]}]"

func requireNodeCounts(t *testing.T, plan nodeplan.Plan, expected map[string]int) {
	t.Helper()
	if actual := countNodes(plan); !maps.Equal(actual, expected) {
		t.Fatalf("planned nodes: got %v, expected %v", actual, expected)
	}
}

func requireOutcome(t *testing.T, plan nodeplan.Plan, podName string, expected nodeplan.Outcome) {
	t.Helper()
	fixture.RequireNoError(t, fixture.CheckValue("outcome of "+podName, findResult(t, plan, podName).Outcome, expected))
}

// addTenant binds a pod with a budget to the only card of the scenario.
func (s *scenario) addTenant(t *testing.T, vram size.Bytes, options ...fixture.PodOption) {
	t.Helper()
	card := s.objects.Cards[0]
	tenant := fixture.NewBoundPod(t, "tenant", card.Spec.NodeName,
		grant.Grant{Container: "main", Card: card.Name, HardwareID: card.Status.Hardware.ID, VRAM: vram})
	for _, option := range options {
		option(tenant)
	}
	s.objects.Pods = append(s.objects.Pods, *tenant)
}

func TestNodeCountFromZero(t *testing.T) {
	const twoCards = "{model: large, vram: 81Gi, count: 2}"
	cases := map[string]struct {
		cards         string
		podCount      int
		limits        string
		expectedCount int
	}{
		"VRAM limits":                   {largeCard, 9, "vram=20Gi", 3},
		"budgets do not span two cards": {twoCards, 3, "vram=50Gi", 2},
		"whole cards":                   {twoCards, 5, "gpu=1", 3},
		"CPU limits":                    {largeCard, 5, "vram=1Gi cpu=8", 3},
		"memory limits":                 {largeCard, 3, "vram=1Gi memory=40Gi", 3},
		"MIG instances":                 {"{model: h100-80gb, mig: true}", 8, "mig-1g.10gb=1", 2},
	}
	for name, testCase := range cases {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, "", fixture.NewNodePool(t, "large", testCase.cards))
			s.addPods("pod", testCase.podCount, testCase.limits)
			requireNodeCounts(t, s.computePlan(t), map[string]int{"large": testCase.expectedCount})
		})
	}
}

func TestPlannedNodeHasRequestsOfItsPods(t *testing.T) {
	s := newScenario(t, "", fixture.NewNodePool(t, "large", largeCard))
	s.addPods("pod", 3, "vram=10Gi cpu=2 memory=1Gi")
	requests := s.computePlan(t).Nodes["large"][0].Requests
	fixture.RequireNoError(t, fixture.CheckEqual(requests.MilliCPU, 6000), fixture.CheckEqual(requests.Memory, 3*size.Gi))
}

func TestPodThatNoNodeHelpsAddsNone(t *testing.T) {
	withAffinity := func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{
			PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: newAffinityTerms("database")},
		}
	}
	cases := map[string]struct {
		limits         string
		options        []fixture.PodOption
		expectedReason string
	}{
		"budget":        {"vram=81Gi", nil, "GPUNodePool large: a new node's large "},
		"card count":    {"gpu=2", nil, "2 cards"},
		"CPU":           {"vram=1Gi cpu=17", nil, "a new node has only 16 allocatable CPU, and the pod requests 17"},
		"node selector": {"vram=1Gi", []fixture.PodOption{withNodeSelector("zone", "b")}, "a new node does not"},
		"card selector": {"vram=1Gi", []fixture.PodOption{fixture.WithCardSelector("berth.sh/model=other")}, "selector"},
		"pod affinity":  {"vram=1Gi", []fixture.PodOption{withAffinity}, "already runs another pod"},
	}
	for name, testCase := range cases {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, "", fixture.NewNodePool(t, "large", largeCard))
			s.addPods("pod", 1, testCase.limits, testCase.options...)
			plan := s.computePlan(t)
			requireNodeCounts(t, plan, nil)
			requireOutcome(t, plan, "pod-0", nodeplan.FitsNoPool)
			fixture.RequireNoError(t, fixture.CheckContains(plan.Results[0].Reason, testCase.expectedReason))
		})
	}
}

func TestPodsThatAreNotDemand(t *testing.T) {
	cases := map[string]fixture.PodOption{
		"gated":           func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "gate"}} },
		"not attempted":   func(pod *corev1.Pod) { pod.Status.Conditions = nil },
		"deleted":         func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(getNow())) },
		"invalid request": fixture.WithCardSelector("!!"),
		"no card":         func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{} },
	}
	for name, option := range cases {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, "", fixture.NewNodePool(t, "large", largeCard))
			s.addPods("pod", 1, "vram=1Gi", option)
			fixture.RequireNoError(t, fixture.CheckValue("demand count", len(nodeplan.ListDemands(&s.objects)), 0))
		})
	}
}

func TestTaintsOfTemplate(t *testing.T) {
	pool := fixture.NewNodePool(t, "large", largeCard)
	pool.Spec.Template.Taints = []v1alpha1.TemplateTaint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	s := newScenario(t, "", pool)
	s.addPods("intolerant", 1, "gpu=1")
	s.addPods("tolerant", 1, "gpu=1", func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}}
	})
	plan := s.computePlan(t)
	requireNodeCounts(t, plan, map[string]int{"large": 1})
	fixture.RequireNoError(t, fixture.CheckContains(findResult(t, plan, "intolerant-0").Reason, "taint gpu:NoSchedule of a new node"))
}

func TestDaemonSetsReduceCapacity(t *testing.T) {
	cases := map[string]struct {
		daemon        *corev1.Pod
		expectedCount int
	}{
		"CPU":                {fixture.NewPod("", "cpu=1"), 4},
		"VRAM":               {fixture.NewPod("", "vram=1Gi"), 4},
		"for other nodes":    {fixture.NewPod("", "cpu=1", withNodeSelector("pool", "other")), 2},
		"for the pool alone": {fixture.NewPod("", "cpu=1", withNodeSelector("pool", "large")), 4},
	}
	for name, testCase := range cases {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, "", fixture.NewNodePool(t, "large", largeCard))
			s.daemonSets = []appsv1.DaemonSet{{Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: testCase.daemon.Spec}}}}
			s.addPods("pod", 4, "vram=40Gi cpu=8")
			requireNodeCounts(t, s.computePlan(t), map[string]int{"large": testCase.expectedCount})
		})
	}
}

func TestExistingCapacityIsUsedFirst(t *testing.T) {
	terminateAt := func(deadline time.Time) fixture.PodOption {
		return func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(deadline)) }
	}
	cases := map[string]struct {
		tenantOptions []fixture.PodOption
		expected      map[string]int
	}{
		"running tenant":     {nil, map[string]int{"large": 1}},
		"terminating tenant": {[]fixture.PodOption{terminateAt(getNow())}, nil},
		"overdue tenant":     {[]fixture.PodOption{terminateAt(getNow().Add(-time.Hour))}, map[string]int{"large": 1}},
	}
	for name, testCase := range cases {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, oneMember, fixture.NewNodePool(t, "large", largeCard))
			s.addTenant(t, 40*size.Gi, testCase.tenantOptions...)
			s.addPods("pod", 2, "vram=40Gi")
			plan := s.computePlan(t)
			requireNodeCounts(t, plan, testCase.expected)
			requireOutcome(t, plan, "pod-0", nodeplan.NeedsNoNode)
		})
	}
}

func TestNominatedPods(t *testing.T) {
	nominate := func(pod *corev1.Pod) { pod.Status.NominatedNodeName = "member-0" }
	t.Run("a preemptor needs no node, and keeps its capacity from others", func(t *testing.T) {
		s := newScenario(t, oneMember, fixture.NewNodePool(t, "large", largeCard))
		s.addTenant(t, 80*size.Gi, func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(getNow())) })
		s.addPods("preemptor", 1, "vram=50Gi", nominate, fixture.WithPriority(10))
		s.addPods("other", 1, "vram=60Gi")
		plan := s.computePlan(t)
		requireOutcome(t, plan, "preemptor-0", nodeplan.NeedsNoNode)
		requireOutcome(t, plan, "other-0", nodeplan.NeedsNode)
	})
	t.Run("a pod that waits for a Job to complete needs a node", func(t *testing.T) {
		s := newScenario(t, oneMember, fixture.NewNodePool(t, "large", largeCard))
		s.addTenant(t, 40*size.Gi, func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever })
		s.addPods("waiting", 1, "vram=50Gi", nominate)
		requireOutcome(t, s.computePlan(t), "waiting-0", nodeplan.NeedsNode)
	})
}

func TestReplicasWithAntiAffinityGetNodesOfTheirOwn(t *testing.T) {
	asReplica := []fixture.PodOption{withController("web"), fixture.WithAppLabel("web"), func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{
			PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: newAffinityTerms("web")},
		}
	}}
	s := newScenario(t, oneMember, fixture.NewNodePool(t, "large", largeCard))
	s.addTenant(t, size.Gi, asReplica...)
	s.addPods("web", 2, "vram=1Gi", asReplica...)
	requireNodeCounts(t, s.computePlan(t), map[string]int{"large": 2})
}

func TestChoiceOfPool(t *testing.T) {
	cases := map[string]struct {
		podCount    int
		limits      string
		largeWeight int32
		smallMax    int32
		expected    map[string]int
	}{
		"one small pod takes the small node":    {1, "vram=11Gi", 0, 10, map[string]int{"small": 1}},
		"many take the pool that wastes less":   {15, "vram=11Gi", 0, 10, map[string]int{"large": 2, "small": 1}},
		"a large pod takes the only pool":       {1, "vram=30Gi", 0, 10, map[string]int{"large": 1}},
		"weight decides first":                  {1, "vram=11Gi", 1, 10, map[string]int{"large": 1}},
		"a full pool overflows to the next one": {1, "vram=11Gi", 0, 0, map[string]int{"large": 1}},
	}
	for name, testCase := range cases {
		t.Run(name, func(t *testing.T) {
			large, small := fixture.NewNodePool(t, "large", largeCard), fixture.NewNodePool(t, "small", smallCard)
			large.Spec.Weight = testCase.largeWeight
			small.Spec.MaxNodes = testCase.smallMax
			s := newScenario(t, "", large, small)
			s.addPods("pod", testCase.podCount, testCase.limits)
			requireNodeCounts(t, s.computePlan(t), testCase.expected)
		})
	}
}

func TestMaximumServesHigherPriorityFirst(t *testing.T) {
	pool := fixture.NewNodePool(t, "large", largeCard)
	pool.Spec.MaxNodes = 2
	s := newScenario(t, oneMember, pool)
	s.addTenant(t, 80*size.Gi)
	s.addPods("low", 1, "vram=70Gi")
	s.addPods("high", 1, "vram=50Gi", fixture.WithPriority(10))
	plan := s.computePlan(t)
	requireNodeCounts(t, plan, map[string]int{"large": 1})
	requireOutcome(t, plan, "high-0", nodeplan.NeedsNode)
	requireOutcome(t, plan, "low-0", nodeplan.ExceedsLimit)
}

func TestStartingNodeCountsAsPlanned(t *testing.T) {
	cases := map[string]struct {
		age      time.Duration
		expected map[string]int
	}{
		"within the timeout it is used, although its pool is full": {time.Minute, map[string]int{"large": 1}},
		"after the timeout another pool is used":                   {time.Hour, map[string]int{"small": 1}},
	}
	for name, testCase := range cases {
		t.Run(name, func(t *testing.T) {
			large := fixture.NewNodePool(t, "large", largeCard)
			large.Spec.MaxNodes = 1
			s := newScenario(t, oneMember, large, fixture.NewNodePool(t, "small", smallCard))
			s.objects.Cards = nil
			s.objects.Nodes[0].CreationTimestamp = metav1.NewTime(getNow().Add(-testCase.age))
			s.addPods("pod", 1, "vram=10Gi")
			requireNodeCounts(t, s.computePlan(t), testCase.expected)
		})
	}
}

func TestGangGetsAllOfItsNodesOrNone(t *testing.T) {
	addPodGroup := func(s *scenario) {
		s.addPods("worker", 3, "gpu=1", withPodGroup("training"))
	}
	addWorkload := func(s *scenario) {
		podSet := kueueworkload.PodSet{Pod: fixture.NewPod("worker-0", "gpu=1"), Count: 5, MinCount: 3}
		s.objects.PendingWorkloads = []simulate.PendingWorkload{{Workload: &kueue.Workload{}, PodSets: []kueueworkload.PodSet{podSet}}}
	}
	for name, addGang := range map[string]func(*scenario){"PodGroup": addPodGroup, "Workload": addWorkload} {
		t.Run(name, func(t *testing.T) {
			pool := fixture.NewNodePool(t, "large", largeCard)
			s := newScenario(t, oneMember, pool)
			addGang(s)

			pool.Spec.MaxNodes = 3
			plan := s.computePlan(t)
			requireNodeCounts(t, plan, map[string]int{"large": 2})
			if names := findResult(t, plan, "worker-0").ExistingNodeNames; !slices.Equal(names, []string{"member-0"}) {
				t.Errorf("existing nodes of the gang: got %v, expected member-0", names)
			}

			pool.Spec.MaxNodes = 2
			plan = s.computePlan(t)
			requireNodeCounts(t, plan, nil)
			requireOutcome(t, plan, "worker-0", nodeplan.ExceedsLimit)
		})
	}
}
