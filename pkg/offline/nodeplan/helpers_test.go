package nodeplan_test

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
)

// Each of these cards has 80Gi to grant, or 20Gi.
const (
	largeCard = "{model: large, vram: 81Gi}"
	smallCard = "{model: small, vram: 21Gi}"
)

// scenario is a cluster with pools. Each of its cards reserves 1Gi.
type scenario struct {
	objects    simulate.Objects
	pools      []*v1alpha1.GPUNodePool
	daemonSets []appsv1.DaemonSet
}

func newScenario(t testing.TB, fleetYAML string, pools ...*v1alpha1.GPUNodePool) *scenario {
	t.Helper()
	s := &scenario{pools: pools}
	if fleetYAML != "" {
		s.objects = simulate.NewObjectsFromFleet(fixture.ParseFleet(t, fleetYAML))
	}
	s.objects.Policies = []v1alpha1.GPUPolicy{newReservePolicy()}
	return s
}

func getNow() time.Time {
	return time.Unix(1_000_000, 0)
}

// addPods adds podCount unschedulable pods, named <name>-0 and so on.
func (s *scenario) addPods(name string, podCount int, limits string, options ...fixture.PodOption) {
	for index := range podCount {
		pod := fixture.NewPod(fmt.Sprintf("%s-%d", name, index), limits, fixture.MarkUnschedulable)
		for _, option := range options {
			option(pod)
		}
		s.objects.Pods = append(s.objects.Pods, *pod)
	}
}

func (s *scenario) computePlan(t testing.TB) nodeplan.Plan {
	t.Helper()
	input := nodeplan.Input{
		Cluster:    simulate.NewCluster(s.objects),
		Pods:       s.objects.Pods,
		DaemonSets: s.daemonSets,
		Demands:    nodeplan.ListDemands(&s.objects),
		Now:        getNow(),
	}
	for _, object := range s.pools {
		pool, err := nodeplan.NewPool(object, s.objects.Nodes, s.objects.Cards, getNow())
		fixture.RequireNoError(t, err)
		input.Pools = append(input.Pools, pool)
	}
	return nodeplan.Compute(input)
}

func countNodes(plan nodeplan.Plan) map[string]int {
	counts := map[string]int{}
	for name, nodes := range plan.Nodes {
		counts[name] = len(nodes)
	}
	return counts
}

// findResult returns the result of the demand that has the named pod.
func findResult(t *testing.T, plan nodeplan.Plan, podName string) nodeplan.Result {
	t.Helper()
	for _, result := range plan.Results {
		for _, pod := range result.Pods {
			if pod.Name == podName {
				return result
			}
		}
	}
	t.Fatalf("no result has pod %s", podName)
	return nodeplan.Result{}
}

func withController(name string) fixture.PodOption {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: name, UID: "controller", Controller: new(true)}}
	}
}

func withPodGroup(name string) fixture.PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &name}
	}
}

func withNodeSelector(key, value string) fixture.PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.NodeSelector = map[string]string{key: value}
	}
}

func newAffinityTerms(app string) []corev1.PodAffinityTerm {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
	return []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: selector}}
}

func newReservePolicy() v1alpha1.GPUPolicy {
	policy := v1alpha1.GPUPolicy{Name: "reserve"}
	policy.Spec.Reserved = new(resource.MustParse("1Gi"))
	return policy
}
