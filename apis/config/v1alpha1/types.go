package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BerthArgs contains the arguments of the scheduler plugin. An omitted field takes its default.
//
// +kubebuilder:object:root=true
type BerthArgs struct {
	metav1.TypeMeta `json:",inline"`

	// ShortlistSize is the number of lowest-cost nodes that the other plugins filter first. If they reject all of
	// these nodes, more nodes are tried. 0 always filters every node.
	ShortlistSize *int `json:"shortlistSize,omitempty"`

	// BindTimeout is the timeout of one bind request. It should not exceed the leader election's leaseDuration
	// minus renewDeadline, so that no request is in flight when another replica becomes the leader.
	BindTimeout *metav1.Duration `json:"bindTimeout,omitempty"`

	// BindPatience is how long a bind with an unknown outcome is retried before it is invalidated and its capacity
	// is released.
	BindPatience *metav1.Duration `json:"bindPatience,omitempty"`

	// NominationSlack is how long a preemptor's capacity stays reserved beyond the grace period of its victims.
	NominationSlack *metav1.Duration `json:"nominationSlack,omitempty"`

	// HoldTimeout is how long capacity stays reserved for the pods of a Kueue Workload that passed the admission
	// check. For a GPURepack, the timeout is added to the grace period of the restarted pods.
	HoldTimeout *metav1.Duration `json:"holdTimeout,omitempty"`

	// MaxRetryDelay is the maximum backoff of a Kueue Workload that does not fit.
	MaxRetryDelay *metav1.Duration `json:"maxRetryDelay,omitempty"`

	// ReservationTimeout is how long capacity stays reserved for a pod that cannot preempt while none of the pods
	// that it waits for terminates.
	ReservationTimeout *metav1.Duration `json:"reservationTimeout,omitempty"`
}
