package defaultlease

import (
	"context"
	"errors"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/test/fixture"
)

func TestLockWaitsOnlyForKubeScheduler(t *testing.T) {
	cases := map[string]struct {
		oldHolder  string
		expectWait bool
	}{
		"Lease is held by kube-scheduler":           {oldHolder: "control-plane_1", expectWait: true},
		"Lease is held by another replica of Berth": {oldHolder: holderPrefix + "other"},
		"Lease has no holder":                       {oldHolder: ""},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			client := fake.NewClientset(&coordinationv1.Lease{
				Namespace: metav1.NamespaceSystem,
				Name:      defaultLeaseName,
				Spec:      coordinationv1.LeaseSpec{HolderIdentity: &tc.oldHolder, LeaseDurationSeconds: new(int32(30))},
			}).CoordinationV1()
			fakeClock := clocktesting.NewFakeClock(time.Now())
			leaseLock := &lock{
				Interface: &resourcelock.LeaseLock{
					LeaseMeta: metav1.ObjectMeta{Namespace: "berth-system", Name: "berth-scheduler"},
					Client:    client,
				},
				leases: client.Leases(metav1.NamespaceSystem),
				clock:  fakeClock,
			}
			record := resourcelock.LeaderElectionRecord{HolderIdentity: "replica", LeaseDurationSeconds: 15}

			if err := leaseLock.Create(t.Context(), record); (err != nil) != tc.expectWait {
				t.Fatalf("Create returned %v (error expected: %t)", err, tc.expectWait)
			}
			fakeClock.Step(29 * time.Second)
			if err := leaseLock.Update(t.Context(), record); (err != nil) != tc.expectWait {
				t.Fatalf("Update after 29s returned %v (error expected: %t)", err, tc.expectWait)
			}
			fakeClock.Step(time.Second)
			fixture.RequireNoError(t, leaseLock.Update(t.Context(), record))

			// An empty record resigns the leadership.
			fixture.RequireNoError(t, leaseLock.Update(t.Context(), resourcelock.LeaderElectionRecord{}))
			lease, err := leaseLock.leases.Get(t.Context(), defaultLeaseName, metav1.GetOptions{})
			fixture.RequireNoError(t, err)
			if actual := *lease.Spec.HolderIdentity; actual != "berth-scheduler/replica" {
				t.Errorf("holder after resignation is %q, expected %q", actual, "berth-scheduler/replica")
			}
		})
	}
}

func TestLeaseIsNotTakenWithoutAccess(t *testing.T) {
	errForbidden := errors.New("forbidden")
	// The lock has no Lease client, so an attempt to take the Lease would panic.
	leaseLock := &lock{checkAccess: func(context.Context) error { return errForbidden }}

	err := leaseLock.acquireDefaultLease(t.Context(), resourcelock.LeaderElectionRecord{})

	if !errors.Is(err, errForbidden) {
		t.Errorf("acquireDefaultLease returned %v, expected the error of checkAccess", err)
	}
}
