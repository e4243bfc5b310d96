package admissioncheck

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
)

// +kubebuilder:rbac:groups=berth.sh,resources=gpunodepools,verbs=list

// nodePollPeriod is how often a Workload that waits for new nodes is evaluated again.
const nodePollPeriod = 5 * time.Second

// poolLister lists GPUNodePools from the API server.
type poolLister interface {
	List(ctx context.Context, options metav1.ListOptions) (*v1alpha1.GPUNodePoolList, error)
}

// awaitNodesOrRetry handles a Pending check whose pods do not fit, after reserveCapacity. The check stays Pending while a
// GPUNodePool may add nodes for the Workload. Otherwise the Workload gives up its quota.
func (c *controller) awaitNodesOrRetry(
	ctx context.Context, key string, workload *kueue.Workload, podSets []kueueworkload.PodSet, cause string,
) error {
	pools, err := c.pools.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing GPUNodePools: %w", err)
	}
	now := c.Clock.Now()
	if !kueueworkload.ShouldAwaitNodes(workload, pools.Items, now) {
		return c.retryUnschedulable(ctx, workload, podSets, cause)
	}

	active := c.reservations[key]
	active.awaitsNodes = true
	active.nextEvaluation = now.Add(nodePollPeriod)
	message := "Waiting for new nodes. " + cause
	if c.getCheckState(workload).Message == message {
		return nil
	}
	_, err = c.updateCheck(ctx, workload, checkUpdate{state: kueue.CheckStatePending, message: message})
	return err
}

// isAwaitingNodes reports whether the Workload waits for new nodes, and no evaluation is due.
func (c *controller) isAwaitingNodes(active *activeReservation) bool {
	return active.awaitsNodes && c.Clock.Now().Before(active.nextEvaluation)
}
