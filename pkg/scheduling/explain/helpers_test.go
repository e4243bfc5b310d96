package explain_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	// nodeName is the node of fixture.NewCards and of newNodeObjects.
	nodeName = "n-0"
	// migH100 is the fleet file entry of an H100 in MIG mode.
	migH100 = "{model: h100-80gb, mig: true}"
)

// newNodeObjects returns the objects of an empty cluster with one node. The cards are fleet file entries.
func newNodeObjects(t *testing.T, cards string) simulate.Objects {
	t.Helper()
	return simulate.NewObjectsFromFleet(fixture.ParseFleet(t, "nodes: [{name: n, cards: ["+cards+"]}]"))
}

func parseRequest(t fixture.TestingT, pod *corev1.Pod) *request.Request {
	t.Helper()
	podRequest, err := request.ParseOrEmpty(pod)
	fixture.RequireNoError(t, err)
	return podRequest
}

// explainPod returns the report on the closest card in a cluster of the given objects.
func explainPod(t *testing.T, objects simulate.Objects, pod *corev1.Pod) explain.Report {
	t.Helper()
	cluster := simulate.NewCluster(objects)
	return cluster.ExplainPod(pod, cluster.ComputeEffectiveRequest(pod, parseRequest(t, pod)), 1)
}

// allocatePod records the pod as bound to nodeName, and returns its plan.
func allocatePod(t *testing.T, cluster *state.Cluster, pod *corev1.Pod) fit.Plan {
	t.Helper()
	podRequest := parseRequest(t, pod)
	plan, ok := fit.FindPlan(cluster.Node(nodeName), podRequest)
	if !ok {
		t.Fatalf("pod %s does not fit", pod.Name)
	}
	cluster.SetUnboundAllocation(plan.NewAllocation(pod, podRequest, nodeName, state.Bound))
	return plan
}

func markTerminating(pod *corev1.Pod) {
	pod.DeletionTimestamp = new(metav1.Now())
}

// newVRAMQuota returns the ResourceQuota "team" in the default namespace.
func newVRAMQuota(hard string) corev1.ResourceQuota {
	limits := corev1.ResourceList{corev1.DefaultResourceRequestsPrefix + v1alpha1.ResourceVRAM: resource.MustParse(hard)}
	return corev1.ResourceQuota{
		Namespace: metav1.NamespaceDefault,
		Name:      "team",
		Spec:      corev1.ResourceQuotaSpec{Hard: limits},
	}
}
