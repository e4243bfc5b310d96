package scaling

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	"github.com/berth-sh/berth/pkg/offline/scaledown"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	. "github.com/berth-sh/berth/test/fixture"
)

// BenchmarkNodePlan computes the nodes for a backlog, in a cluster that has one full node for every two pods.
func BenchmarkNodePlan(b *testing.B) {
	backlogs := []struct {
		name   string
		limits []string
	}{
		{name: "budgets", limits: []string{"vram=2Gi", "vram=5Gi", "vram=9Gi", "vram=17Gi", "vram=22Gi", "vram=36Gi", "vram=44Gi", "vram=70Gi"}},
		{name: "whole-cards", limits: []string{"gpu=1", "gpu=2", "gpu=4", "gpu=8", "vram=10Gi", "vram=24Gi", "vram=40Gi"}},
	}
	for _, backlog := range backlogs {
		b.Run(backlog.name, func(b *testing.B) {
			runAtTwoSizes(b, "pods", 1000, func(b *testing.B, podCount int) func() {
				objects := newOccupiedObjects(b, podCount/2, 1, func(int) size.Bytes { return 78 * size.Gi })
				random := rand.New(rand.NewPCG(1, 0))
				for index := range podCount {
					limits := backlog.limits[random.IntN(len(backlog.limits))]
					objects.Pods = append(objects.Pods, *NewPod(fmt.Sprint("pod-", index), limits, MarkUnschedulable))
				}
				return func() { computeNodePlan(b, &objects) }
			})
		})
	}
}

func computeNodePlan(b *testing.B, objects *simulate.Objects) {
	object := NewNodePool(b, "new", "{model: h100-80gb, count: 8}")
	object.Spec.MaxNodes = int32(len(objects.Pods))
	pool, err := nodeplan.NewPool(object, objects.Nodes, objects.Cards, time.Time{})
	RequireNoError(b, err)
	plan := nodeplan.Compute(nodeplan.Input{
		Cluster: simulate.NewCluster(*objects),
		Pods:    objects.Pods,
		Pools:   []*nodeplan.Pool{pool},
		Demands: nodeplan.ListDemands(objects),
	})
	b.ReportMetric(float64(len(plan.Nodes["new"])), "nodes")
}

// BenchmarkScaleDown runs one check of a pool in which every node is underused and none can be emptied, so that all of
// them are tried.
func BenchmarkScaleDown(b *testing.B) {
	cases := []struct {
		name      string
		getBudget func(cardIndex int) size.Bytes
		// isReady false leaves each tenant without a ready replica.
		isReady bool
	}{
		{name: "no-capacity", isReady: true, getBudget: func(cardIndex int) size.Bytes { return size.Bytes(41+cardIndex%7) * size.Gi }},
		{name: "no-replica", getBudget: func(cardIndex int) size.Bytes { return size.Bytes(1+cardIndex%7) * size.Gi }},
	}
	for _, benchmarkCase := range cases {
		b.Run(benchmarkCase.name, func(b *testing.B) {
			runAtTwoSizes(b, "nodes", 500, func(b *testing.B, nodeCount int) func() {
				pool := NewNodePool(b, "existing", "{model: h100-80gb, count: 8}")
				pool.Spec.ScaleDown = &v1alpha1.ScaleDownPolicy{UtilizationThresholdPercent: 70}
				inputs := scaledown.Inputs{Objects: newOccupiedObjects(b, nodeCount, 8, benchmarkCase.getBudget), Pools: []v1alpha1.GPUNodePool{*pool}}
				if benchmarkCase.isReady {
					for index := range inputs.Objects.Pods {
						inputs.Objects.Pods[index].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
					}
				}
				return func() {
					decision := scaledown.NewPlanner(inputs).DecideForPool(pool, nil, time.Unix(1, 0))
					RequireNoError(b, CheckValue("reason for "+decision.Message, decision.Reason, v1alpha1.ReasonDrainBlocked))
				}
			})
		})
	}
}

// newOccupiedObjects returns nodes of H100s with the label pool=existing. Each card has one preemptible replica of a
// StatefulSet.
func newOccupiedObjects(b *testing.B, nodeCount, cardsPerNode int, getBudget func(cardIndex int) size.Bytes) simulate.Objects {
	const fleetFormat = "nodes: [{name: n, count: %d, labels: {pool: existing}, cards: [{model: h100-80gb, count: %d}]}]"
	objects := simulate.NewObjectsFromFleet(ParseFleet(b, fmt.Sprintf(fleetFormat, nodeCount, cardsPerNode)))
	for index := range objects.Nodes {
		objects.Nodes[index].UID = types.UID(objects.Nodes[index].Name)
	}
	for index := range objects.Cards {
		card := &objects.Cards[index]
		budget := getBudget(index)
		pod := NewPod(fmt.Sprint("tenant-", index), "vram="+budget.ExactString(), MarkPreemptible)
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "tenant", UID: "tenant", Controller: new(true)}}
		pod.Status.Phase = corev1.PodRunning
		record := grant.Record{PodUID: pod.UID, Preemptible: true, Grants: []grant.Grant{{Container: "main", Card: card.Name, VRAM: budget}}}
		objects.Pods = append(objects.Pods, *BindPod(b, pod, card.Spec.NodeName, record))
	}
	return objects
}
