package drain_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-sh/berth/pkg/cli/drain"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	drainedCard = "arc-0-0000-03-00-0"
	otherCard   = "arc-0-0000-04-00-0"
)

func addController(pod *corev1.Pod) {
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "service", Controller: new(true)}}
}

// enableEvictions adds the eviction subresource to the cluster. An eviction deletes its pod immediately.
func enableEvictions(cluster *fakecluster.Cluster) {
	cluster.Kubernetes.Resources = append(cluster.Kubernetes.Resources, &metav1.APIResourceList{
		GroupVersion: "v1",
		APIResources: []metav1.APIResource{{Name: "pods/eviction", Kind: "Eviction", Group: "policy", Version: "v1"}},
	})
	cluster.Kubernetes.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		eviction := action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction)
		return true, nil, cluster.Kubernetes.Tracker().Delete(action.GetResource(), eviction.Namespace, eviction.Name)
	})
}

func TestDrain(t *testing.T) {
	testCases := map[string]struct {
		tenant           *corev1.Pod
		flags            []string
		expectedLines    []string
		expectedError    string
		expectedCordoned bool
		expectedPods     []string
	}{
		"tenant with a controller": {
			tenant: fixture.NewPod("tenant", "vram=1Gi", addController),
			expectedLines: []string{
				"gpucard.berth.sh/arc-0-0000-03-00-0 cordoned",
				"evicting pod default/tenant",
				"gpucard.berth.sh/arc-0-0000-03-00-0 drained",
			},
			expectedCordoned: true,
			expectedPods:     []string{"on-other-card"},
		},
		"tenant without a controller": {
			tenant:           fixture.NewPod("tenant", "vram=1Gi"),
			expectedLines:    []string{"gpucard.berth.sh/arc-0-0000-03-00-0 cordoned"},
			expectedError:    "no controller would replace default/tenant, so no pod was evicted; use --force",
			expectedCordoned: true,
			expectedPods:     []string{"on-other-card", "tenant"},
		},
		"tenant without a controller, with --force": {
			tenant: fixture.NewPod("tenant", "vram=1Gi"),
			flags:  []string{"--force"},
			expectedLines: []string{
				"gpucard.berth.sh/arc-0-0000-03-00-0 cordoned",
				"evicting pod default/tenant",
				"gpucard.berth.sh/arc-0-0000-03-00-0 drained",
			},
			expectedCordoned: true,
			expectedPods:     []string{"on-other-card"},
		},
		"dry run with a tenant without a controller": {
			tenant:        fixture.NewPod("tenant", "vram=1Gi"),
			flags:         []string{"--dry-run"},
			expectedLines: []string{"gpucard.berth.sh/arc-0-0000-03-00-0 cordoned (dry run)", "evicting pod default/tenant (dry run)"},
			expectedError: "no controller would replace default/tenant",
			expectedPods:  []string{"on-other-card", "tenant"},
		},
		"dry run": {
			tenant: fixture.NewPod("tenant", "vram=1Gi", addController),
			flags:  []string{"--dry-run=client"},
			expectedLines: []string{
				"gpucard.berth.sh/arc-0-0000-03-00-0 cordoned (dry run)",
				"evicting pod default/tenant (dry run)",
				"gpucard.berth.sh/arc-0-0000-03-00-0 drained (dry run)",
			},
			expectedPods: []string{"on-other-card", "tenant"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [{model: arc-b580, count: 2}]}]")
			enableEvictions(cluster)
			cluster.AddTenant(testCase.tenant, drainedCard, size.Gi)
			cluster.AddTenant(fixture.NewPod("on-other-card", "vram=1Gi"), otherCard, size.Gi)

			result := clitest.NewFactory(cluster.Clients()).Execute(t, drain.NewCommand, append(testCase.flags, drainedCard)...)

			result.RequireError(t, testCase.expectedError)
			if diff := cmp.Diff(testCase.expectedLines, clitest.SplitLines(result.Stdout)); diff != "" {
				t.Errorf("unexpected output (-expected +actual):\n%s", diff)
			}
			if diff := cmp.Diff(testCase.expectedPods, listPodNames(t, cluster)); diff != "" {
				t.Errorf("unexpected remaining pods (-expected +actual):\n%s", diff)
			}
			isCordoned := cluster.GetCard(drainedCard).Spec.Unschedulable
			fixture.RequireNoError(t, fixture.CheckValue("spec.unschedulable", isCordoned, testCase.expectedCordoned))
		})
	}
}

func TestDrainListsPodsOnceForEachNode(t *testing.T) {
	cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [{model: arc-b580, count: 2}]}]")
	cluster.AddTenant(fixture.NewPod("first", "vram=1Gi", addController), drainedCard, size.Gi)
	cluster.AddTenant(fixture.NewPod("second", "vram=1Gi", addController), otherCard, size.Gi)

	result := clitest.NewFactory(cluster.Clients()).Execute(t, drain.NewCommand, "--dry-run=client", "arc-0")

	result.RequireError(t, "")
	fixture.RequireNoError(t,
		fixture.CheckContains(result.Stdout, "evicting pod default/first", "evicting pod default/second"),
		fixture.CheckValue("the number of requests for Kubernetes' kinds", len(cluster.Kubernetes.Actions()), 1))
}

func listPodNames(t *testing.T, cluster *fakecluster.Cluster) []string {
	t.Helper()
	pods, err := cluster.Kubernetes.CoreV1().Pods(metav1.NamespaceAll).List(t.Context(), metav1.ListOptions{})
	fixture.RequireNoError(t, err)
	var podNames []string
	for _, pod := range pods.Items {
		podNames = append(podNames, pod.Name)
	}
	return podNames
}
