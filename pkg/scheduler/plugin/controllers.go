package plugin

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/apis/config"
	"github.com/berth-sh/berth/pkg/scheduler/controllers/admissioncheck"
	"github.com/berth-sh/berth/pkg/scheduler/controllers/nodeprotection"
	"github.com/berth-sh/berth/pkg/scheduler/controllers/repack"
	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maintenancePeriod is the interval at which reservations are checked for expiry.
const maintenancePeriod = time.Second

// startControllers restores every reservation from the object that owns it, and starts the controllers that make and
// end reservations. Call it once the event handlers have synced, and before the first scheduling cycle.
func (s *sharedState) startControllers(
	ctx context.Context, handle fwk.Handle, informers *berthInformers, args config.BerthArgs,
) error {
	if err := s.cache.Restore(); err != nil {
		return fmt.Errorf("restoring nominations: %w", err)
	}
	repackErr := repack.Start(ctx, repack.Options{
		Client:              informers.client,
		Informer:            informers.repacks,
		Reserver:            s.cache,
		Clock:               s.clock,
		Quotas:              handle.SharedInformerFactory().Core().V1().ResourceQuotas().Lister(),
		Timeout:             args.WorkloadReservationTimeout,
		GetPod:              s.cache.GetPod,
		FindPendingPod:      s.findPendingPod,
		CanGrowInPlace:      s.sizer.CanGrowInPlace,
		NewPDBChecker:       s.pdbs.NewChecker,
		Activate:            func(pod *corev1.Pod) { s.requeuer.Activate(pod) },
		PublishReservations: s.placeholders.Publish,
		CountTransition:     func(phase string) { s.metrics.RepackTransitions.WithLabelValues(phase).Inc() },
	})
	admissionCheckErr := admissioncheck.Start(ctx, admissioncheck.Options{
		Config:              handle.KubeConfig(),
		Client:              handle.ClientSet(),
		Reserver:            s.cache,
		Clock:               s.clock,
		ReservationTimeout:  args.WorkloadReservationTimeout,
		MaxRetryDelay:       args.MaxRetryDelay,
		PublishReservations: s.placeholders.Publish,
		ListPendingPods:     s.requeuer.ListPendingPods,
		CountUpdate:         func(checkState string) { s.metrics.AdmissionCheckUpdates.WithLabelValues(checkState).Inc() },
		WorkloadHandler:     newEventHandler(s.cache.SetWorkload, s.cache.RemoveWorkload),
	})
	if err := errors.Join(repackErr, admissionCheckErr); err != nil && ctx.Err() == nil {
		return fmt.Errorf("starting the reservation controllers: %w", err)
	}
	s.resizes.Start(ctx, informers.cards.GetStore())
	klog.FromContext(ctx).Info("Allocation state is complete", "nodes", len(s.cache.ListNodes()))

	s.placeholders.Start(ctx)
	protector := &nodeprotection.Protector{
		Client:        handle.ClientSet().CoreV1().Nodes(),
		Nodes:         handle.SharedInformerFactory().Core().V1().Nodes().Lister(),
		ListSnapshots: s.cache.ListNodes,
	}
	go protector.Run(ctx)
	go wait.UntilWithContext(ctx, s.runMaintenance, maintenancePeriod)
	go wait.Until(s.retrier.RetryOldestPod, hooks.RetryPeriod, ctx.Done())
	return nil
}

func (s *sharedState) runMaintenance(context.Context) {
	s.cache.RunMaintenance()
	s.otherSchedulers.Prune(s.clock.Now())
}

// findPendingPod returns an unbound pod of the controller with the given UID, or nil.
func (s *sharedState) findPendingPod(namespace string, controllerUID types.UID) *corev1.Pod {
	if controllerUID == "" {
		return nil
	}
	key := state.ReservationKey{Namespace: namespace, ControllerUID: controllerUID}
	pods, _ := s.pods.List(labels.Everything()) // A lister returns no error.
	for _, pod := range pods {
		if state.IsAwaitingBind(pod) && state.NewControllerKey(pod) == key {
			return pod
		}
	}
	return nil
}
