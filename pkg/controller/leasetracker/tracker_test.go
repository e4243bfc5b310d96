package leasetracker

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
)

func TestObserveLease(t *testing.T) {
	testCases := map[string]struct {
		firstLease coordinationv1.LeaseSpec
		// secondLease is observed at the offset elapsed.
		secondLease        coordinationv1.LeaseSpec
		elapsed            time.Duration
		expectedExpiry     time.Time
		expectsUnconfirmed bool
		expectsReconcile   bool
	}{
		"Lease is created": {
			secondLease:      controllertest.NewLeaseSpec(0, 40),
			expectedExpiry:   controllertest.NewTime(40 * time.Second).Time,
			expectsReconcile: true,
		},
		"stale at the first observation": {
			secondLease:        controllertest.NewLeaseSpec(-time.Hour, 40),
			expectedExpiry:     controllertest.NewTime(40 * time.Second).Time,
			expectsUnconfirmed: true,
			expectsReconcile:   true,
		},
		"renewal by an agent whose clock is behind": {
			firstLease:       controllertest.NewLeaseSpec(-time.Hour, 40),
			secondLease:      controllertest.NewLeaseSpec(-time.Hour+10*time.Second, 40),
			elapsed:          10 * time.Second,
			expectedExpiry:   controllertest.NewTime(50 * time.Second).Time,
			expectsReconcile: true,
		},
		"no renewal": {
			firstLease:     controllertest.NewLeaseSpec(0, 40),
			secondLease:    controllertest.NewLeaseSpec(0, 40),
			elapsed:        10 * time.Second,
			expectedExpiry: controllertest.NewTime(40 * time.Second).Time,
		},
		"renewal before expiry": {
			firstLease:     controllertest.NewLeaseSpec(0, 40),
			secondLease:    controllertest.NewLeaseSpec(10*time.Second, 40),
			elapsed:        10 * time.Second,
			expectedExpiry: controllertest.NewTime(50 * time.Second).Time,
		},
		"renewal after expiry": {
			firstLease:       controllertest.NewLeaseSpec(0, 40),
			secondLease:      controllertest.NewLeaseSpec(time.Minute, 40),
			elapsed:          time.Minute,
			expectedExpiry:   controllertest.NewTime(100 * time.Second).Time,
			expectsReconcile: true,
		},
		"renewal with a shorter duration": {
			firstLease:       controllertest.NewLeaseSpec(0, 40),
			secondLease:      controllertest.NewLeaseSpec(10*time.Second, 5),
			elapsed:          10 * time.Second,
			expectedExpiry:   controllertest.NewTime(15 * time.Second).Time,
			expectsReconcile: true,
		},
		"Lease is deleted": {
			firstLease:       controllertest.NewLeaseSpec(0, 40),
			expectsReconcile: true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			tracker := New()
			tracker.ObserveLease("node", testCase.firstLease, controllertest.NewTime(0).Time)

			actual, needsReconcile := tracker.ObserveLease("node", testCase.secondLease, controllertest.NewTime(testCase.elapsed).Time)

			controllertest.ExpectEqual(t, "expiresAt", testCase.expectedExpiry, actual.ExpiresAt)
			controllertest.ExpectEqual(t, "isUnconfirmed", testCase.expectsUnconfirmed, actual.IsUnconfirmed)
			controllertest.ExpectEqual(t, "needsReconcile", testCase.expectsReconcile, needsReconcile)
		})
	}
}
