package defaultlease

import (
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
)

const (
	defaultLeaseName = "kube-scheduler"
	defaultLeaseKey  = metav1.NamespaceSystem + "/" + defaultLeaseName
	// holderPrefix distinguishes a berth-scheduler from a kube-scheduler in spec.holderIdentity.
	holderPrefix = "berth-scheduler/"
)

// lock writes kube-scheduler's Lease after each write of Berth's own Lease. An error from either write prevents the
// leader elector from leading. Only the elector's goroutine uses a lock.
type lock struct {
	resourcelock.Interface
	leases coordinationclient.LeaseInterface
	clock  clock.PassiveClock
	// leadAfter is the time by which the kube-scheduler whose Lease was taken has stopped scheduling.
	leadAfter time.Time
	// checkAccess, if set, must succeed once before the Lease is taken. A leader whose informers never sync would
	// keep kube-scheduler on standby and schedule nothing.
	checkAccess func(context.Context) error
}

// Create implements resourcelock.Interface.
func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if err := l.Interface.Create(ctx, record); err != nil {
		return err
	}
	return l.acquireDefaultLease(ctx, record)
}

// Update implements resourcelock.Interface.
func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if err := l.Interface.Update(ctx, record); err != nil {
		return err
	}
	if record.HolderIdentity == "" {
		// The leader is resigning. kube-scheduler's Lease is left to expire, so that during a rolling update the next
		// replica takes it over and kube-scheduler is not restarted.
		return nil
	}
	return l.acquireDefaultLease(ctx, record)
}

// acquireDefaultLease takes or renews kube-scheduler's Lease. It returns an error until the previous holder has
// stopped scheduling.
func (l *lock) acquireDefaultLease(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if l.checkAccess != nil {
		if err := l.checkAccess(ctx); err != nil {
			return fmt.Errorf("not taking Lease %s: %w", defaultLeaseKey, err)
		}
		l.checkAccess = nil
	}
	if err := l.writeDefaultLease(ctx, record); err != nil {
		return fmt.Errorf("writing Lease %s: %w", defaultLeaseKey, err)
	}
	if remaining := l.leadAfter.Sub(l.clock.Now()); remaining > 0 {
		return fmt.Errorf("took Lease %s; waiting %s for kube-scheduler to stop", defaultLeaseKey, remaining.Round(time.Second))
	}
	return nil
}

// writeDefaultLease makes the holder in record the holder of kube-scheduler's Lease, even if that Lease has not expired.
// If a kube-scheduler held the Lease, writeDefaultLease sets l.leadAfter.
func (l *lock) writeDefaultLease(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	record.HolderIdentity = holderPrefix + record.HolderIdentity
	spec := resourcelock.LeaderElectionRecordToLeaseSpec(&record)

	lease, err := l.leases.Get(ctx, defaultLeaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Info("kube-scheduler has no Lease; " +
			"if it runs with --leader-elect=false, both schedulers serve the default-scheduler profile")
		_, err = l.leases.Create(ctx, &coordinationv1.Lease{Name: defaultLeaseName, Spec: spec}, metav1.CreateOptions{})
		return err
	}
	if err != nil {
		return err
	}

	oldSpec := lease.Spec
	lease.Spec = spec
	_, err = l.leases.Update(ctx, lease, metav1.UpdateOptions{})

	// A write that failed may still have been committed, so the wait starts in either case. A holder that cannot
	// renew its Lease stops within the lease duration.
	oldHolder := ptr.Deref(oldSpec.HolderIdentity, "")
	wasHeldByKubeScheduler := oldHolder != "" && !strings.HasPrefix(oldHolder, holderPrefix)
	if wasHeldByKubeScheduler {
		leaseDuration := time.Duration(ptr.Deref(oldSpec.LeaseDurationSeconds, 0)) * time.Second
		l.leadAfter = l.clock.Now().Add(leaseDuration)
	}
	return err
}
