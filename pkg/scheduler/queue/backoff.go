package queue

import "time"

// A requeued pod bypasses the backoff of kube-scheduler's queue. Without a backoff of its own, a pod that fails after
// every change could keep all pods of lower priority from being scheduled. The durations are kube-scheduler's defaults.
const (
	initialBackoff = time.Second
	maxBackoff     = 10 * time.Second
	// failuresWithoutBackoff allows for kube-scheduler's cache, which may see a change later than Berth's does.
	failuresWithoutBackoff = 2
)

// retryState says for which changes, and when, a pod or an equivalence class may be requeued.
type retryState struct {
	// nextSerial is the serial number of the first change that has not been ruled out.
	nextSerial int
	// failureCount is the number of recent requeues that have ended in a rejection.
	failureCount int
	backoff      time.Duration
	backoffEnd   time.Time
}

func (s *retryState) isBackingOff(now time.Time) bool {
	return now.Before(s.backoffEnd)
}

// recordFailedRequeue starts the next backoff. The backoff does not grow if hasOwnCapacity is true, because the
// capacity that is set aside for the pod would stay idle.
func (s *retryState) recordFailedRequeue(now time.Time, hasOwnCapacity bool) {
	if now.Sub(s.backoffEnd) > maxBackoff {
		s.failureCount = 0
	}
	s.failureCount++
	switch {
	case s.failureCount <= failuresWithoutBackoff:
		s.backoff = 0
	case s.backoff == 0 || hasOwnCapacity:
		s.backoff = initialBackoff
	default:
		s.backoff = min(2*s.backoff, maxBackoff)
	}
	s.backoffEnd = now.Add(s.backoff)
}
