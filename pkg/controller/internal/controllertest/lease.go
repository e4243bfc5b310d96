package controllertest

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NewLeaseSpec returns the spec of a Lease that was renewed at an offset from the test's initial time.
func NewLeaseSpec(renewOffset time.Duration, durationSeconds int32) coordinationv1.LeaseSpec {
	return coordinationv1.LeaseSpec{
		RenewTime:            new(metav1.NewMicroTime(NewTime(renewOffset).Time)),
		LeaseDurationSeconds: &durationSeconds,
	}
}
