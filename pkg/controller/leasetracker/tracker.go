// Package leasetracker determines when the Lease of an agent or a worker expires.
package leasetracker

import (
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// Observation is what the controller has seen of one Lease. Renewals are timed on the controller's clock,
// since a machine without a real-time clock battery may report any time.
type Observation struct {
	renewTime time.Time
	// ExpiresAt is when the holder counts as unavailable. It is zero if there is no Lease.
	ExpiresAt time.Time
	// IsUnconfirmed means that renewTime was already stale when the Lease was first observed, and that no renewal has
	// been observed since. Either the holder has stopped or its clock is behind, so it keeps its readiness.
	IsUnconfirmed bool
}

// Tracker stores the latest Observation of each holder. It is safe for concurrent use.
type Tracker struct {
	mu           sync.Mutex
	observations map[string]Observation
}

// New returns a Tracker that has observed no Lease.
func New() *Tracker {
	return &Tracker{observations: map[string]Observation{}}
}

// ObserveLease records the current spec of a holder's Lease, which is empty if the Lease does not exist. needsReconcile
// is false for a renewal before expiry, which cannot change the holder's readiness.
func (t *Tracker) ObserveLease(
	holderName string, lease coordinationv1.LeaseSpec, now time.Time,
) (current Observation, needsReconcile bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	previous, wasObserved := t.observations[holderName]
	if lease.RenewTime == nil || lease.LeaseDurationSeconds == nil {
		delete(t.observations, holderName)
		return Observation{}, wasObserved
	}
	if wasObserved && previous.renewTime.Equal(lease.RenewTime.Time) {
		return previous, false
	}

	duration := time.Duration(*lease.LeaseDurationSeconds) * time.Second
	current = Observation{
		renewTime:     lease.RenewTime.Time,
		ExpiresAt:     now.Add(duration),
		IsUnconfirmed: !wasObserved && now.Sub(lease.RenewTime.Time) > duration,
	}
	t.observations[holderName] = current
	hadExpired := !now.Before(previous.ExpiresAt)
	expiresSooner := current.ExpiresAt.Before(previous.ExpiresAt)
	return current, !wasObserved || previous.IsUnconfirmed || hadExpired || expiresSooner
}
