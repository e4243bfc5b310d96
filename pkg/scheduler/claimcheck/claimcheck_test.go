package claimcheck

import (
	"context"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/pkg/scheduling/contention"
	"github.com/berth-sh/berth/test/fixture"
)

func newPodWithClaim(name string) *corev1.Pod {
	pod := fixture.NewPod(name, "")
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimName: &name}}
	return pod
}

func newAllocatedClaim(name, device string, consumers ...types.UID) *resourcev1.ResourceClaim {
	claim := &resourcev1.ResourceClaim{Namespace: metav1.NamespaceDefault, Name: name, UID: types.UID("claim-" + name)}
	claim.Status.Allocation = &resourcev1.AllocationResult{}
	claim.Status.Allocation.Devices.Results = []resourcev1.DeviceRequestAllocationResult{
		{Driver: "example.com", Pool: "pool", Device: device},
	}
	for _, uid := range consumers {
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourcev1.ResourceClaimConsumerReference{UID: uid})
	}
	return claim
}

func TestVerifyClaims(t *testing.T) {
	cases := map[string]struct {
		claim *resourcev1.ResourceClaim
		// otherDevice is the device that another scheduler allocates during the wait. If it is empty, no other
		// scheduler has a pod with a claim.
		otherDevice string

		expectWait     bool
		expectError    bool
		expectedStatus resourcev1.ResourceClaimStatus
	}{
		"no other scheduler uses claims": {
			claim:          newAllocatedClaim("own", "nic-0", "own"),
			expectedStatus: newAllocatedClaim("own", "nic-0", "own").Status,
		},
		"no claim is reserved for the pod": {
			claim:          newAllocatedClaim("own", "nic-0", "sibling"),
			otherDevice:    "nic-0",
			expectedStatus: newAllocatedClaim("own", "nic-0", "sibling").Status,
		},
		"other scheduler allocates another device": {
			claim:          newAllocatedClaim("own", "nic-0", "own"),
			otherDevice:    "nic-1",
			expectWait:     true,
			expectedStatus: newAllocatedClaim("own", "nic-0", "own").Status,
		},
		"conflicting claim is deallocated": {
			claim:       newAllocatedClaim("own", "nic-0", "own"),
			otherDevice: "nic-0",
			expectWait:  true,
			expectError: true,
		},
		"conflicting claim stays allocated for its other consumer": {
			claim:          newAllocatedClaim("own", "nic-0", "own", "sibling"),
			otherDevice:    "nic-0",
			expectWait:     true,
			expectError:    true,
			expectedStatus: newAllocatedClaim("own", "nic-0", "sibling").Status,
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			client := fake.NewSimpleClientset(tc.claim).ResourceV1()
			claims := client.ResourceClaims(metav1.NamespaceDefault)
			hasWaited := false
			checker := &Checker{
				Client:          client,
				OtherSchedulers: contention.NewTracker(),
				Clock:           clocktesting.NewFakePassiveClock(time.Unix(0, 0)),
				WaitForInFlight: func(ctx context.Context, _ time.Time, _ int, _ func() bool) error {
					hasWaited = true
					_, err := claims.Create(ctx, newAllocatedClaim("other", tc.otherDevice, "other"), metav1.CreateOptions{})
					return err
				},
			}
			if tc.otherDevice != "" {
				checker.OtherSchedulers.SetPod(newPodWithClaim("other"), checker.Clock.Now())
			}

			err := checker.VerifyClaims(t.Context(), newPodWithClaim("own"))

			if (err != nil) != tc.expectError {
				t.Errorf("VerifyClaims returned %v (error expected: %t)", err, tc.expectError)
			}
			if hasWaited != tc.expectWait {
				t.Errorf("hasWaited is %t, expected %t", hasWaited, tc.expectWait)
			}
			actual, err := claims.Get(t.Context(), "own", metav1.GetOptions{})
			fixture.RequireNoError(t, err)
			if diff := cmp.Diff(tc.expectedStatus, actual.Status); diff != "" {
				t.Errorf("unexpected claim status (-expected +actual):\n%s", diff)
			}
		})
	}
}
