package scaleup

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
)

// With the default timeout of 15 minutes, the backoff grows from 5 minutes to 1 hour.
const (
	firstBackoffDivisor = 3
	maxBackoffFactor    = 4
)

// getCurrentBackoff returns status.backoff, or nil if the spec has changed since or the last failure is long past.
func getCurrentBackoff(pool *nodeplan.Pool, now time.Time) *v1alpha1.ScaleUpBackoff {
	backoff := pool.Object.Status.Backoff
	if backoff == nil || backoff.ObservedGeneration != pool.Object.Generation {
		return nil
	}
	if now.After(backoff.Until.Add(maxBackoffFactor * pool.Timeout())) {
		return nil
	}
	return backoff
}

func (r *poolRequests) isBackingOff() bool {
	return r.backoff != nil && r.now.Before(r.backoff.Until.Time)
}

// recordFailure starts the next backoff. Requests that fail during a backoff belong to the same attempt.
func (r *poolRequests) recordFailure(message string) {
	if r.isBackingOff() {
		return
	}
	failureCount := int32(1)
	if r.backoff != nil {
		failureCount += r.backoff.Failures
	}
	// The API stores whole seconds.
	until := r.now.Add(computeBackoff(r.pool.Timeout(), failureCount)).Truncate(time.Second).Add(time.Second)
	r.backoff = &v1alpha1.ScaleUpBackoff{
		Failures:           failureCount,
		Until:              metav1.NewTime(until),
		Message:            message,
		ObservedGeneration: r.pool.Object.Generation,
	}
	r.hasNewFailure = true
}

// computeBackoff returns the duration without requests after failureCount consecutive failures.
func computeBackoff(timeout time.Duration, failureCount int32) time.Duration {
	backoff := timeout / firstBackoffDivisor
	for range failureCount - 1 {
		backoff = min(2*backoff, maxBackoffFactor*timeout)
	}
	return backoff
}
