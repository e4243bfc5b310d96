package chaos

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// nodePoolScenarioName starts the name of each pool that runScaleUp creates, and of the pool's node and card.
const nodePoolScenarioName = "node-pool"

// runScaleUp acts as the autoscaler of an empty pool, for two pods that fit one node together. The controller must never
// request a second node, and must withdraw its request once the pods run.
func runScaleUp(r *round) {
	const cardEntry = "{model: scenario, vendor: nvidia, vram: 24Gi}"
	apps := []string{"first", "second"}
	pool := NewNodePool(r.cluster.T(), r.name, cardEntry)
	r.createObject(pool)
	for _, app := range apps {
		pod := r.newPod(app, "vram=10Gi cpu=4")
		pod.Spec.NodeSelector = pool.Spec.NodeSelector
		r.createAndWaitForAttempt(pod)
	}
	waitForNodeRequests(r, pool.Name, 1)

	node := harness.NewSimulatedNode(r.name, "["+cardEntry+"]", pool.Spec.NodeSelector)
	r.createObject(node)
	for _, app := range apps {
		r.waitForRunning(app)
	}
	waitForNodeRequests(r, pool.Name, 0)

	r.deleteObjects()
	r.deleteObject(pool)
	r.deleteObject(node)
}

// listFleetCards returns the cards of chaosFleet. The card of a node pool may be deleted at any time.
func listFleetCards(c *harness.Cluster) []v1alpha1.GPUCard {
	return slices.DeleteFunc(c.ListCards(), func(card v1alpha1.GPUCard) bool {
		return strings.HasPrefix(card.Name, nodePoolScenarioName)
	})
}

// waitForNodeRequests waits until a pool has expectedCount placeholder pods. It fails the round if several of
// them request a node.
func waitForNodeRequests(r *round, poolName string, expectedCount int) {
	maxCount := 0
	r.retryStep(fmt.Sprintf("waiting for %d node requests", expectedCount), func(context.Context) error {
		placeholders := r.auditor.listPodsWithLabel(v1alpha1.LabelNodeRequest, poolName)
		placeholderCount := len(placeholders)
		maxCount = max(maxCount, len(slices.DeleteFunc(placeholders, isRetainingPod)))
		return CheckValue("count of placeholders", placeholderCount, expectedCount)
	})
	if maxCount > 1 {
		r.checkStep("counting the node requests", fmt.Errorf("the pool had %d requests, expected at most 1", maxCount))
	}
}

// isRetainingPod reports whether a placeholder keeps a started node until its first tenant is bound. The controller
// creates such a pod before it deletes the node's request.
func isRetainingPod(pod *corev1.Pod) bool {
	return pod.Annotations["placeholder.berth.sh/retains"] != ""
}
