// Package config contains the internal form of the Berth scheduler plugin's arguments. Package v1alpha1 defines the
// form that administrators write, and package scheme converts that form to this one.
package config

import "time"

// BerthArgs contains the arguments of the scheduler plugin, after defaulting.
type BerthArgs struct {
	// ShortlistSize is the number of lowest-cost nodes that the other plugins filter first. 0 disables the shortlist.
	ShortlistSize int
	// BindTimeout is the timeout of one bind request.
	BindTimeout time.Duration
	// BindRetryTimeout is how long a bind with an unknown outcome is retried before it is invalidated.
	BindRetryTimeout time.Duration
	// NominationSlack is how long a preemptor's nomination lasts beyond the grace period of its victims.
	NominationSlack time.Duration
	// WorkloadReservationTimeout is how long capacity stays reserved for a Kueue Workload or a GPURepack.
	WorkloadReservationTimeout time.Duration
	// MaxRetryDelay is the maximum backoff of a Kueue Workload that does not fit.
	MaxRetryDelay time.Duration
	// PodReservationTimeout is how long capacity stays reserved, without progress, for a pod that cannot preempt.
	PodReservationTimeout time.Duration
}
