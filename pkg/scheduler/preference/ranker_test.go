package preference

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/berth-sh/berth/test/fixture"
)

// newNodeInfos returns the nodes a1 and a2 in zone a, b1 in zone b, and x1 without a zone. a1 has one pod of the app web.
func newNodeInfos() []fwk.NodeInfo {
	var nodeInfos []fwk.NodeInfo
	for _, name := range []string{"a1", "a2", "b1", "x1"} {
		node := &corev1.Node{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}
		if name != "x1" {
			node.Labels[corev1.LabelTopologyZone] = name[:1]
		}
		nodeInfo := framework.NewNodeInfo()
		nodeInfo.SetNode(node)
		nodeInfos = append(nodeInfos, nodeInfo)
	}
	addWebPod(nodeInfos[0], "first")
	return nodeInfos
}

func addWebPod(nodeInfo fwk.NodeInfo, name string) {
	nodeInfo.(*framework.NodeInfo).AddPod(fixture.NewPod(name, "", fixture.WithAppLabel("web")))
}

func preferZone(zone string) fixture.PodOption {
	return func(pod *corev1.Pod) {
		requirement := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}
		term := corev1.PreferredSchedulingTerm{
			Weight:     1,
			Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}},
		}
		pod.Spec.Affinity = &corev1.Affinity{
			NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{term}},
		}
	}
}

func spreadBy(topologyKey string, action corev1.UnsatisfiableConstraintAction) fixture.PodOption {
	return func(pod *corev1.Pod) {
		fixture.WithAppLabel("web")(pod)
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			TopologyKey:       topologyKey,
			MaxSkew:           1,
			WhenUnsatisfiable: action,
			LabelSelector:     &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
		})
	}
}

func checkBestNodes(t *testing.T, ranker *Ranker, pod *corev1.Pod, nodeInfos []fwk.NodeInfo, fullNodes, expected []string) {
	t.Helper()
	ranking, err := ranker.RankNodes(pod, nodeInfos)
	fixture.RequireNoError(t, err)
	isFeasible := func(nodeName string) bool { return !slices.Contains(fullNodes, nodeName) }
	bestNodes := ranking.SelectBestNodes(isFeasible)
	var actual []string
	for _, nodeInfo := range nodeInfos {
		if name := nodeInfo.Node().Name; bestNodes.Has(name) && isFeasible(name) {
			actual = append(actual, name)
		}
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("unexpected best nodes (-expected +actual):\n%s", diff)
	}

	listedNodes := bestNodes.ListNames(len(nodeInfos))
	if len(listedNodes) > 0 && bestNodes.ListNames(len(listedNodes)-1) != nil {
		t.Errorf("ListNames(%d) returned a part of %v, expected nil", len(listedNodes)-1, listedNodes)
	}
	listedNodes = slices.DeleteFunc(listedNodes, func(name string) bool { return !isFeasible(name) })
	if !slices.Equal(expected, listedNodes) {
		t.Errorf("ListNames returned the feasible nodes %v, expected %v", listedNodes, expected)
	}
}

func TestSelectBestNodes(t *testing.T) {
	preferZoneSpread := spreadBy(corev1.LabelTopologyZone, corev1.ScheduleAnyway)
	requireZoneSpread := spreadBy(corev1.LabelTopologyZone, corev1.DoNotSchedule)
	preferHostSpread := spreadBy(corev1.LabelHostname, corev1.ScheduleAnyway)
	cases := map[string]struct {
		options   []fixture.PodOption
		fullNodes []string
		expected  []string
	}{
		"preferred zone":          {options: []fixture.PodOption{preferZone("a")}, expected: []string{"a1", "a2"}},
		"preferred zone is full":  {options: []fixture.PodOption{preferZone("b")}, fullNodes: []string{"b1"}, expected: []string{"a1", "a2", "x1"}},
		"spread over zones":       {options: []fixture.PodOption{preferZoneSpread}, expected: []string{"b1"}},
		"emptiest zone is full":   {options: []fixture.PodOption{preferZoneSpread}, fullNodes: []string{"b1"}, expected: []string{"a1", "a2"}},
		"required spread":         {options: []fixture.PodOption{requireZoneSpread}, expected: []string{"b1"}},
		"required zone is full":   {options: []fixture.PodOption{requireZoneSpread}, fullNodes: []string{"b1"}},
		"preferences agree":       {options: []fixture.PodOption{preferZone("a"), preferHostSpread}, expected: []string{"a2"}},
		"preferences conflict":    {options: []fixture.PodOption{preferZone("a"), preferZoneSpread}},
		"requirement comes first": {options: []fixture.PodOption{preferZone("a"), requireZoneSpread}, expected: []string{"b1"}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			checkBestNodes(t, NewRanker(), fixture.NewPod("pod", "", tc.options...), newNodeInfos(), tc.fullNodes, tc.expected)
		})
	}
}

func TestRankerFollowsChangesToNodes(t *testing.T) {
	ranker := NewRanker()
	pod := fixture.NewPod("pod", "", spreadBy(corev1.LabelTopologyZone, corev1.ScheduleAnyway))
	nodeInfos := newNodeInfos()
	checkBestNodes(t, ranker, pod, nodeInfos, nil, []string{"b1"})

	addWebPod(nodeInfos[2], "second")
	addWebPod(nodeInfos[2], "third")
	checkBestNodes(t, ranker, pod, nodeInfos, nil, []string{"a1", "a2"})

	slices.Reverse(nodeInfos)
	checkBestNodes(t, ranker, pod, nodeInfos, nil, []string{"a2", "a1"})

	checkBestNodes(t, ranker, pod, nodeInfos[:2], nil, []string{"b1"})
}
