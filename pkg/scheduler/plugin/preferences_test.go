package plugin

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduler/internal/schedulertest"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	randomNodeCount = 14
	randomPodCount  = 40
	poolLabel       = "pool"
)

func pickRandom[T any](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

// newRandomNodes returns nodes of one card each. Some have no zone, and some have a taint.
func newRandomNodes(t *testing.T, random *rand.Rand) (cards []v1alpha1.GPUCard, nodes []runtime.Object) {
	for index := range randomNodeCount {
		node := schedulertest.NewNode(fmt.Sprint("node-", index))
		node.Labels[poolLabel] = pickRandom(random, "a", "b")
		if index > 0 {
			node.Labels[corev1.LabelTopologyZone] = pickRandom(random, "a", "b", "c")
		}
		if index%5 == 4 {
			effect := pickRandom(random, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule)
			node.Spec.Taints = []corev1.Taint{{Key: "taint", Effect: effect}}
		}
		card := fixture.NewCards(t, "arc-b580")[0]
		card.Name = getCardName(node.Name)
		card.Spec.NodeName = node.Name
		cards = append(cards, card)
		nodes = append(nodes, node)
	}
	return cards, nodes
}

func newRandomPreferredTerm(random *rand.Rand) corev1.PreferredSchedulingTerm {
	requirement := corev1.NodeSelectorRequirement{
		Key:      pickRandom(random, corev1.LabelHostname, corev1.LabelTopologyZone, poolLabel),
		Operator: pickRandom(random, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn),
		Values:   []string{pickRandom(random, "a", "b"), fmt.Sprint("node-", random.IntN(randomNodeCount))},
	}
	return corev1.PreferredSchedulingTerm{
		Weight:     1 + random.Int32N(100),
		Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}},
	}
}

func newRandomSpreadConstraint(random *rand.Rand, topologyKey string) corev1.TopologySpreadConstraint {
	return corev1.TopologySpreadConstraint{
		TopologyKey:        topologyKey,
		MaxSkew:            pickRandom[int32](random, 1, 2),
		WhenUnsatisfiable:  pickRandom(random, corev1.ScheduleAnyway, corev1.ScheduleAnyway, corev1.DoNotSchedule),
		LabelSelector:      &metav1.LabelSelector{MatchLabels: map[string]string{"app": pickRandom(random, "a", "a", "b")}},
		MatchLabelKeys:     pickRandom(random, nil, []string{"revision"}),
		NodeAffinityPolicy: pickRandom(random, nil, new(corev1.NodeInclusionPolicyIgnore)),
		NodeTaintsPolicy:   pickRandom(random, nil, new(corev1.NodeInclusionPolicyHonor)),
	}
}

func newRandomPod(random *rand.Rand, name string) *corev1.Pod {
	pod := fixture.NewPod(name, pickRandom(random, "vram=1Gi", "vram=2Gi cpu=3", "vram=5Gi"))
	pod.Labels = map[string]string{"app": pickRandom(random, "a", "a", "b"), "revision": pickRandom(random, "1", "2")}
	pod.Spec.NodeSelector = pickRandom(random, nil, nil, map[string]string{poolLabel: "a"})
	if random.IntN(8) == 0 {
		withHostPort(pod)
	}
	if random.IntN(2) == 0 {
		terms := []corev1.PreferredSchedulingTerm{newRandomPreferredTerm(random), newRandomPreferredTerm(random)}
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: terms}}
	}
	for _, topologyKey := range []string{corev1.LabelTopologyZone, corev1.LabelHostname} {
		if random.IntN(2) == 0 {
			pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, newRandomSpreadConstraint(random, topologyKey))
		}
	}
	return pod
}

// placeRandomPods schedules random pods one after another, and returns the node of each. That is empty for a rejected pod.
func placeRandomPods(t *testing.T, seed uint64, options ...fixture.PodOption) (nodeNames []string) {
	random := rand.New(rand.NewPCG(seed, seed))
	cards, nodes := newRandomNodes(t, random)
	sched, _ := startSchedulerWithCards(t, cards, nodes)
	for index := range randomPodCount {
		pod := newRandomPod(random, fmt.Sprint("pod-", index))
		for _, option := range options {
			option(pod)
		}
		sched.CreatePod(pod)
		sched.WaitUntil("the pod is bound or rejected", func() bool {
			pod = sched.GetPod(pod.Name)
			return pod.Spec.NodeName != "" || len(pod.Status.Conditions) > 0
		})
		nodeNames = append(nodeNames, pod.Spec.NodeName)
		if pod.Spec.NodeName == "" {
			// A later bind could otherwise make the pod schedulable at an unpredictable time.
			sched.DeletePod(pod.Name)
		}
	}
	return nodeNames
}

func TestRankedShortlistSelectsSameNodesAsScoringEveryNode(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			expected := placeRandomPods(t, seed, withNeutralPreference)

			actual := placeRandomPods(t, seed)

			if diff := cmp.Diff(expected, actual); diff != "" {
				t.Errorf("unexpected nodes (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestPreferencesOutrankPacking(t *testing.T) {
	sched, _ := startScheduler(t)
	cases := map[string]struct {
		berthWeight    int32
		disablesFilter bool
		expected       bool
	}{
		"default weights":               {berthWeight: 1000, expected: true},
		"packing has a higher weight":   {berthWeight: 100_000},
		"the spread filter is disabled": {berthWeight: 1000, disablesFilter: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			plugins := sched.Profiles[v1alpha1.SchedulerName].ListPlugins()
			for index, plugin := range plugins.Score.Enabled {
				if plugin.Name == Name {
					plugins.Score.Enabled[index].Weight = tc.berthWeight
				}
			}
			if tc.disablesFilter {
				plugins.Filter.Enabled = []schedulerconfig.Plugin{{Name: names.NodeAffinity}}
			}
			fixture.RequireNoError(t, fixture.CheckValue("result", preferencesOutrankPacking(plugins), tc.expected))
		})
	}
}
