package heartbeat

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/berth-sh/berth/pkg/core/objectname"
)

// Release clears the renewal time of the agent Lease of a node, so that the controller marks the node's cards as not
// ready without waiting for the Lease to expire. The context of Run must have ended.
func Release(ctx context.Context, client kubernetes.Interface, namespace, nodeName string) error {
	leases := client.CoordinationV1().Leases(namespace)
	leaseName := objectname.ForAgentLease(nodeName)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		agentLease, err := leases.Get(ctx, leaseName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		agentLease.Spec.RenewTime = nil
		_, err = leases.Update(ctx, agentLease, metav1.UpdateOptions{})
		return err
	})
	// A node without cards has no Lease.
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("releasing Lease %s/%s: %w", namespace, leaseName, err)
	}
	return nil
}
