// Package claimcheck prevents a DRA device from staying allocated to both a pod of Berth and a pod of another
// scheduler.
//
// A device is allocated by a write to the status of a ResourceClaim, so the writes of two schedulers never conflict.
// Berth's pod releases the device, because the other scheduler makes no such check.
package claimcheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/scheduling/contention"
)

// Checker verifies the claims that the DynamicResources plugin has allocated for a pod.
type Checker struct {
	Client          resourceclient.ResourceV1Interface
	OtherSchedulers *contention.Tracker
	Clock           clock.PassiveClock
	// WaitForInFlight returns once the writes that other schedulers decided before the time since are committed.
	WaitForInFlight func(ctx context.Context, since time.Time, competitorCount int, hasBacklog func() bool) error
}

// VerifyClaims returns nil if no device of the pod's claims is also allocated to another claim. Otherwise it releases
// the pod's conflicting claims and returns an error. Call it after PreBind and before the bind.
func (c *Checker) VerifyClaims(ctx context.Context, pod *corev1.Pod) error {
	if !contention.MayUseClaims(pod) || !c.OtherSchedulers.HasClaimUsers() {
		return nil
	}
	podClaims, err := c.listReservedClaims(ctx, pod)
	if err != nil || len(podClaims) == 0 {
		return err
	}

	allocatedAt := c.Clock.Now()
	hasBacklog := func() bool { return c.OtherSchedulers.HasUnattemptedClaimUser(allocatedAt) }
	if err := c.WaitForInFlight(ctx, allocatedAt, c.OtherSchedulers.CountPendingClaimUsers(), hasBacklog); err != nil {
		return fmt.Errorf("waiting for the device allocations of other schedulers: %w", err)
	}

	allClaims, err := c.Client.ResourceClaims(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing ResourceClaims: %w", err)
	}
	var errs []error
	for _, claim := range podClaims {
		conflict, found := contention.FindDeviceConflict(claim, allClaims.Items)
		if !found {
			continue
		}
		errs = append(errs, fmt.Errorf("device %s of ResourceClaim %q was also allocated to ResourceClaim %s/%s",
			conflict.Device, claim.Name, conflict.Other.Namespace, conflict.Other.Name))
		if err := c.releaseClaim(ctx, claim, pod.UID); err != nil {
			errs = append(errs, fmt.Errorf("releasing ResourceClaim %q: %w", claim.Name, err))
		}
	}
	return errors.Join(errs...)
}

// listReservedClaims returns the claims that list pod in status.reservedFor.
func (c *Checker) listReservedClaims(ctx context.Context, pod *corev1.Pod) ([]*resourcev1.ResourceClaim, error) {
	list, err := c.Client.ResourceClaims(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the ResourceClaims of namespace %q: %w", pod.Namespace, err)
	}
	var claims []*resourcev1.ResourceClaim
	for index := range list.Items {
		claim := &list.Items[index]
		if slices.ContainsFunc(claim.Status.ReservedFor, matchConsumer(pod.UID)) {
			claims = append(claims, claim)
		}
	}
	return claims, nil
}

// releaseClaim removes a pod from the consumers of claim, and deallocates the claim if no consumer remains.
func (c *Checker) releaseClaim(ctx context.Context, claim *resourcev1.ResourceClaim, podUID types.UID) error {
	client := c.Client.ResourceClaims(claim.Namespace)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := client.Get(ctx, claim.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		current.Status.ReservedFor = slices.DeleteFunc(current.Status.ReservedFor, matchConsumer(podUID))
		if len(current.Status.ReservedFor) == 0 {
			current.Status = resourcev1.ResourceClaimStatus{}
		}
		_, err = client.UpdateStatus(ctx, current, metav1.UpdateOptions{})
		return err
	})
}

func matchConsumer(podUID types.UID) func(resourcev1.ResourceClaimConsumerReference) bool {
	return func(consumer resourcev1.ResourceClaimConsumerReference) bool {
		return consumer.UID == podUID
	}
}
