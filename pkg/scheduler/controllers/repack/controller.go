// Package repack validates each GPURepack against the scheduler's state, reserves its capacity, and advances its
// phase. berth-controller evicts the pods once the phase is Held.
package repack

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/kube/clientset/versioned"
	berthinformers "github.com/berth-sh/berth/pkg/kube/informers/externalversions/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduler/controllers/controllerutil"
	"github.com/berth-sh/berth/pkg/scheduling/pdb"
)

// +kubebuilder:rbac:groups=berth.sh,resources=gpurepacks,verbs=get;list;watch
// +kubebuilder:rbac:groups=berth.sh,resources=gpurepacks/status,verbs=update

const (
	// pollPeriod is how often a GPURepack is compared with the scheduler's state.
	pollPeriod = 250 * time.Millisecond
	// capacityPollPeriod is how often a replacement that does not fit is tried again.
	capacityPollPeriod = 5 * time.Second
)

// Options contains the dependencies and settings of the controller.
type Options struct {
	Client versioned.Interface
	// Informer must be synced.
	Informer berthinformers.GPURepackInformer
	Reserver Reserver
	Clock    clock.PassiveClock
	Quotas   corelisters.ResourceQuotaLister
	// Timeout limits the evictions, and again the wait for the pods to be bound.
	Timeout time.Duration
	// GetPod returns a pod from the scheduler's cache, or nil.
	GetPod func(namespace, name string, uid types.UID) *corev1.Pod
	// FindPendingPod returns an unbound pod of the controller with the given UID, or nil.
	FindPendingPod func(namespace string, controllerUID types.UID) *corev1.Pod
	// CanGrowInPlace reports whether a tenant can get the minimum budget of growth without a restart.
	CanGrowInPlace func(pod *corev1.Pod, growth *v1alpha1.BudgetGrowth) bool
	// NewPDBChecker returns a checker for the current PodDisruptionBudgets.
	NewPDBChecker func() *pdb.Checker
	// Activate moves a pending pod to the scheduler's active queue.
	Activate func(pod *corev1.Pod)
	// PublishReservations returns once the default scheduler can see the reservations on the nodes.
	PublishReservations func(ctx context.Context, nodeNames ...string) error
	// CountTransition is called with the new phase after each phase change is written.
	CountTransition func(phase string)
}

type controller struct {
	Options
	// reservedUIDs maps the name of each GPURepack that has capacity reserved to its UID. There is one worker, so the
	// map has no lock.
	reservedUIDs map[string]types.UID
}

// Start restores the reservations of the GPURepacks in phase Held, and then reconciles in the background until ctx is
// canceled.
func Start(ctx context.Context, options Options) error {
	c := &controller{Options: options, reservedUIDs: map[string]types.UID{}}
	informer := options.Informer.Informer()
	controllerutil.ReconcileMatching(ctx, informer.GetStore(), isHeld, c.reconcile)
	return controllerutil.Start(ctx, informer, c.reconcile)
}

// reconcile releases the reservation of a GPURepack that has ended, and advances the phase of any other. It is a
// controllerutil.ReconcileFunc, so repack is nil after a deletion.
func (c *controller) reconcile(ctx context.Context, name string, repack *v1alpha1.GPURepack) (time.Duration, error) {
	hasEnded := repack == nil || repack.Status.Phase.IsTerminal() || repack.DeletionTimestamp != nil
	// Another UID means that the GPURepack was deleted and created again with the same name.
	if uid, hasReservation := c.reservedUIDs[name]; hasReservation && (hasEnded || uid != repack.UID) {
		c.releaseReservation(ctx, name)
	}
	if hasEnded {
		return 0, nil
	}

	updated := repack.DeepCopy()
	switch {
	case repack.Spec.Growth != nil:
		c.advanceGrowth(ctx, updated, c.Clock.Now())
	case repack.Spec.Drain != nil:
		c.advanceDrain(ctx, updated, c.Clock.Now())
	default:
		c.advanceMove(ctx, updated, c.Clock.Now())
	}
	if updated.Status.Phase != repack.Status.Phase || updated.Status.Message != repack.Status.Message {
		// The write triggers the next reconcile.
		return 0, c.writeStatus(ctx, updated, repack.Status.Phase)
	}
	if repack.Spec.Growth != nil && !c.hasReservation(repack) {
		return capacityPollPeriod, nil
	}
	return pollPeriod, nil
}

// writeStatus stores the status of repack. Phase Held lets berth-controller evict, so it is stored only once the
// default scheduler can see the reservations.
func (c *controller) writeStatus(ctx context.Context, repack *v1alpha1.GPURepack, oldPhase v1alpha1.RepackPhase) error {
	if isHeld(repack) {
		if err := c.PublishReservations(ctx, c.Reserver.ListReservedNodes(repack.UID)...); err != nil {
			return fmt.Errorf("publishing the reservations of GPURepack %q: %w", repack.Name, err)
		}
	}
	_, err := c.Client.BerthV1alpha1().GPURepacks().UpdateStatus(ctx, repack, metav1.UpdateOptions{})
	// The concurrent write or deletion triggers another reconcile.
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("updating the status of GPURepack %q: %w", repack.Name, err)
	}
	klog.FromContext(ctx).V(2).Info("Updated GPURepack status",
		"repack", klog.KObj(repack), "phase", repack.Status.Phase, "message", repack.Status.Message)
	if repack.Status.Phase != oldPhase {
		c.CountTransition(string(repack.Status.Phase))
	}
	return nil
}

func (c *controller) getReferencedPod(reference v1alpha1.PodReference) *corev1.Pod {
	return c.GetPod(reference.Namespace, reference.Name, reference.UID)
}
