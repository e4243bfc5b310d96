package preemption_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

func TestFindVictims(t *testing.T) {
	const (
		// tenGiCard has 10Gi for budgets, after the 256Mi that the default policy reserves.
		tenGiCard = "{model: lab, vram: 10496Mi}"
		partition = "vram=1Gi memory=1Gi sm=4"
	)
	testCases := map[string]struct {
		card       string
		tenants    []*corev1.Pod
		pod        *corev1.Pod
		byPriority bool
		expected   []string
	}{
		"one victim is preferred to two": {
			card: tenGiCard,
			tenants: []*corev1.Pod{
				fixture.NewPod("large", "vram=6Gi", fixture.WithPriority(1)),
				fixture.NewPod("small-a", "vram=2Gi"),
				fixture.NewPod("small-b", "vram=2Gi"),
			},
			pod:      fixture.NewPod("p", "vram=4Gi"),
			expected: []string{"large"},
		},
		"ByPriority prefers two victims of lower priority": {
			card: tenGiCard,
			tenants: []*corev1.Pod{
				fixture.NewPod("large", "vram=6Gi", fixture.WithPriority(1)),
				fixture.NewPod("small-a", "vram=2Gi"),
				fixture.NewPod("small-b", "vram=2Gi"),
			},
			pod:        fixture.NewPod("p", "vram=4Gi"),
			byPriority: true,
			expected:   []string{"small-a", "small-b"},
		},
		"the smallest victim that is enough": {
			card:     tenGiCard,
			tenants:  []*corev1.Pod{fixture.NewPod("large", "vram=6Gi"), fixture.NewPod("small", "vram=4Gi")},
			pod:      fixture.NewPod("p", "vram=3Gi"),
			expected: []string{"small"},
		},
		"the younger of equal victims": {
			card: tenGiCard,
			tenants: []*corev1.Pod{
				fixture.NewPod("old", "vram=5Gi", withCreationTime(100)),
				fixture.NewPod("young", "vram=5Gi", withCreationTime(200)),
			},
			pod:      fixture.NewPod("p", "vram=3Gi"),
			expected: []string{"young"},
		},
		"a whole card needs every tenant": {
			card:     tenGiCard,
			tenants:  []*corev1.Pod{fixture.NewPod("a", "vram=1Gi"), fixture.NewPod("b", "vram=1Gi")},
			pod:      fixture.NewPod("p", "gpu=1"),
			expected: []string{"a", "b"},
		},
		"only the instance on the needed slices": {
			card:     "{model: h100-80gb, mig: true}",
			tenants:  []*corev1.Pod{fixture.NewPod("4g", "mig-4g.40gb=1"), fixture.NewPod("3g", "mig-3g.40gb=1")},
			pod:      fixture.NewPod("p", "mig-4g.40gb=1"),
			expected: []string{"4g"},
		},
		"one of two SM partitions": {
			card:     "orin-nano",
			tenants:  []*corev1.Pod{fixture.NewPod("high", partition, fixture.WithPriority(1)), fixture.NewPod("low", partition)},
			pod:      fixture.NewPod("p", partition),
			expected: []string{"low"},
		},
		"the tenant whose watts cover the excess power": {
			card:     "orin-agx",
			tenants:  []*corev1.Pod{fixture.NewPod("5w", partition+" watts=5"), fixture.NewPod("25w", partition+" watts=25")},
			pod:      fixture.NewPod("p", partition+" watts=20", fixture.MarkDeadlineBound),
			expected: []string{"25w"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := statefixture.NewCluster(t, "{name: n, cards: ["+testCase.card+"]}")
			for _, tenant := range testCase.tenants {
				statefixture.BindPod(t, cluster, "n-0", tenant)
			}
			search := newSearch(t, testCase.pod)
			search.ByPriority = testCase.byPriority

			victims, _ := search.FindVictims(cluster.Node("n-0"))
			var actual []string
			for _, victim := range victims {
				actual = append(actual, victim.Name)
			}
			slices.Sort(actual)
			if diff := cmp.Diff(testCase.expected, actual); diff != "" {
				t.Errorf("unexpected victims (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestLimitedRankingStartsWithLeastImportantVictims(t *testing.T) {
	const nodeCount = 200
	cluster := statefixture.NewCluster(t, fmt.Sprintf("{name: n, count: %d, cards: [rtx-4090]}", nodeCount))
	// The last node has the tenant of lowest priority.
	for i := range nodeCount {
		tenant := fixture.NewPod(fmt.Sprint("tenant-", i), "vram=20Gi", fixture.WithPriority(int32(nodeCount-i)))
		statefixture.BindPod(t, cluster, fmt.Sprint("n-", i), tenant)
	}
	var containers []fixture.PodOption
	for i := range request.MaxCardRequests {
		containers = append(containers, fixture.WithContainer(fmt.Sprint("c", i), "vram=300Mi"))
	}
	search := newSearch(t, fixture.NewPod("p", "", containers...))
	search.ByPriority = true

	candidates, remainingNodes := search.RankNodes(search.SortNodesByVictimCost(cluster.Nodes()))
	fixture.RequireNoError(t,
		fixture.CheckValue("reached the evaluation limit", len(remainingNodes) > 0, true),
		fixture.CheckValue("ranked and remaining nodes", len(candidates)+len(remainingNodes), nodeCount),
		fixture.CheckValue("priority of the cheapest victim", candidates[0].Victims[0].Priority, 1),
	)
}

func TestImportanceCompare(t *testing.T) {
	testCases := map[string]struct {
		first  preemption.Importance
		second preemption.Importance
	}{
		"lower priority first": {
			first:  preemption.Importance{Priority: 1},
			second: preemption.Importance{Priority: 2},
		},
		"a terminating pod before any running pod": {
			first:  preemption.Importance{IsTerminating: true, Priority: 2},
			second: preemption.Importance{Priority: 1},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			copyOfFirst := testCase.first
			fixture.RequireNoError(t,
				fixture.CheckValue("first with second", testCase.first.Compare(testCase.second), -1),
				fixture.CheckValue("second with first", testCase.second.Compare(testCase.first), 1),
				fixture.CheckValue("first with itself", testCase.first.Compare(copyOfFirst), 0),
			)
		})
	}
}

// newSearch returns a search for pod in which every tenant is evictable.
func newSearch(t *testing.T, pod *corev1.Pod) *preemption.VictimSearch {
	t.Helper()
	return &preemption.VictimSearch{
		Request:     statefixture.ParseRequest(t, pod),
		CanEvict:    func(*state.PodAllocation) bool { return true },
		SearchLimit: fit.NewSearchLimit(),
	}
}

func withCreationTime(unixSeconds int64) fixture.PodOption {
	return func(pod *corev1.Pod) { pod.CreationTimestamp = metav1.Unix(unixSeconds, 0) }
}
