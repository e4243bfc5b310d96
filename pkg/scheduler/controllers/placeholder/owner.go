package placeholder

import (
	"context"
	"fmt"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	batchv1client "k8s.io/client-go/kubernetes/typed/batch/v1"
	"k8s.io/utils/clock"
)

// ownerJob tracks the Job that owns new placeholders. The Job's TTL removes them if berth-scheduler stops.
type ownerJob struct {
	client batchv1client.JobInterface
	clock  clock.PassiveClock

	mu        sync.Mutex
	reference metav1.OwnerReference
	createdAt time.Time
}

// ensureCurrent returns a reference to an existing Job that is younger than renewPeriod. It creates one if necessary.
func (o *ownerJob) ensureCurrent(ctx context.Context) (metav1.OwnerReference, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.clock.Since(o.createdAt) < renewPeriod {
		// If the Job has been deleted, each new placeholder would be garbage collected at once.
		job, err := o.client.Get(ctx, o.reference.Name, metav1.GetOptions{})
		if err == nil && job.DeletionTimestamp == nil {
			return o.reference, nil
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return metav1.OwnerReference{}, fmt.Errorf("getting Job %q: %w", o.reference.Name, err)
		}
	}

	createdAt := o.clock.Now()
	job, err := o.client.Create(ctx, newOwnerJob(ownerTTL), metav1.CreateOptions{})
	if err != nil {
		return metav1.OwnerReference{}, fmt.Errorf("creating the owner Job: %w", err)
	}
	// With a controller reference, the Job controller would release the pods, whose labels it does not select.
	o.reference = metav1.OwnerReference{
		APIVersion: batchv1.SchemeGroupVersion.String(),
		Kind:       "Job",
		Name:       job.Name,
		UID:        job.UID,
	}
	o.createdAt = createdAt
	return o.reference, nil
}
