package admissioncheck

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
)

// servingPollPeriod is how often the scheduling queue is searched for the pods of a running LeaderWorkerSet group.
const servingPollPeriod = 5 * time.Second

// retryPartlyStartedGroup returns a LeaderWorkerSet group to its queue if only some of its pods found a node after a
// restart. The check then starts the group whole again.
func (c *controller) retryPartlyStartedGroup(ctx context.Context, workload *kueue.Workload) error {
	deadline := c.Clock.Now().Add(-c.ReservationTimeout)
	stalledPod := kueueworkload.FindStalledMember(workload, c.ListPendingPods(), deadline)
	if stalledPod == nil {
		return nil
	}
	pods, err := c.Client.CoreV1().Pods(workload.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	if !kueueworkload.IsPartlyStarted(workload, pods.Items, stalledPod) {
		return nil
	}
	message := fmt.Sprintf("Only a part of the group has started: pod %s has been unschedulable for %s.",
		stalledPod.Name, c.ReservationTimeout)
	return c.requestRetry(ctx, workload, message, firstRetryDelay)
}
