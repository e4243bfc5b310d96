package eviction

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// EvictAll calls Evict for each of pods. An eviction that fails or is deferred does not prevent the others. The result
// requeues the caller's request if any was deferred.
func (e *Evictor) EvictAll(ctx context.Context, pods []*corev1.Pod, reason Reason, message string) (reconcile.Result, error) {
	var result reconcile.Result
	var errs []error
	for _, pod := range pods {
		err := e.Evict(ctx, pod, reason, message)
		if errors.Is(err, ErrRetryLater) {
			result.RequeueAfter = RetryPeriod
		} else if err != nil {
			errs = append(errs, err)
		}
	}
	if len(errs) > 0 {
		return reconcile.Result{}, errors.Join(errs...)
	}
	return result, nil
}
