// Package admissioncheck implements Berth's AdmissionCheck for Kueue. The check becomes Ready only when all pods of a
// Workload fit the cards together, and their capacity stays reserved until they are bound. Package kueueworkload makes
// the decisions. This package reads their inputs and writes their results.
package admissioncheck

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/kube/clientset/versioned"
	"github.com/berth-sh/berth/pkg/scheduler/controllers/controllerutil"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
)

const (
	// discoveryPeriod is the interval between probes for Kueue's API.
	discoveryPeriod = 5 * time.Second
	// startupTimeout limits how long scheduling waits for reservations to be restored, since Kueue's conversion
	// webhook may be unavailable.
	startupTimeout = 30 * time.Second
)

// Options contains the dependencies and settings of the admission check.
type Options struct {
	// Config is the base configuration of the client for Kueue's API.
	Config   *rest.Config
	Client   kubernetes.Interface
	Reserver Reserver
	Clock    clock.PassiveClock
	// ReservationTimeout is how long capacity stays reserved for pods that are not bound.
	ReservationTimeout time.Duration
	// MaxRetryDelay limits the backoff of a Workload that does not fit now, but would fit the empty cluster.
	MaxRetryDelay time.Duration
	// PublishReservations returns once the default scheduler can see the reservations on the nodes.
	PublishReservations func(ctx context.Context, nodeNames ...string) error
	// ListPendingPods returns the pods in the scheduling queue.
	ListPendingPods func() []*corev1.Pod
	// CountUpdate is called with the state of each check update that is written.
	CountUpdate func(state string)
	// WorkloadHandler is optional, and receives the events of all Workloads. A Workload without quota has no pod sets.
	WorkloadHandler cache.ResourceEventHandler
}

// controller reconciles Workloads and AdmissionChecks.
type controller struct {
	Options
	kueueClient kueueClient
	checks      cache.Store
	flavors     cache.Store
	workers     workerLister
	pools       poolLister
	// reservations is keyed by the Workload's namespace and name. Only the Workload worker uses it, so it has no lock.
	reservations map[string]*activeReservation
}

// Start runs the admission check in the background until ctx is canceled. Kueue may be installed later. If Kueue is
// already installed, Start blocks until the reservations of its Workloads are restored, for at most startupTimeout.
func Start(ctx context.Context, options Options) error {
	client, err := newRESTKueueClient(options.Config)
	if err != nil {
		return err
	}
	startupCtx, endStartup := context.WithTimeout(ctx, startupTimeout)
	defer endStartup()
	go func() {
		defer endStartup()
		err := waitForKueue(ctx, client, endStartup)
		if err == nil {
			err = startControllers(ctx, client, options)
		}
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Failed to start the admission check for Kueue")
		}
	}()
	<-startupCtx.Done()
	return nil
}

// waitForKueue blocks until Workloads can be listed. It calls onNotInstalled after each probe that shows that Kueue's
// CRDs, or Berth's permissions for them, are missing.
func waitForKueue(ctx context.Context, client *restKueueClient, onNotInstalled func()) error {
	var lastResponse string
	return wait.PollUntilContextCancel(ctx, discoveryPeriod, true, func(ctx context.Context) (bool, error) {
		probeErr := client.probeWorkloads(ctx)
		if probeErr != nil && probeErr.Error() != lastResponse {
			lastResponse = probeErr.Error()
			klog.FromContext(ctx).Info("Waiting for Kueue's v1beta2 API, which is optional", "response", lastResponse)
		}
		if apierrors.IsNotFound(probeErr) || apierrors.IsForbidden(probeErr) {
			onNotInstalled()
		}
		return probeErr == nil, nil
	})
}

// startControllers syncs the informers, restores the reservations, and starts the workers.
func startControllers(ctx context.Context, client *restKueueClient, options Options) error {
	berthConfig := rest.CopyConfig(options.Config)
	berthConfig.ContentConfig = rest.ContentConfig{ContentType: runtime.ContentTypeJSON}
	berthClient, err := versioned.NewForConfig(berthConfig)
	if err != nil {
		return fmt.Errorf("creating the client for Berth's API: %w", err)
	}
	workloads := client.newInformer(workloadsResource, &kueue.Workload{})
	checks := client.newInformer(checksResource, &kueue.AdmissionCheck{})
	flavors := client.newInformer(flavorsResource, &kueue.ResourceFlavor{})
	if err := workloads.SetTransform(trimWorkload); err != nil {
		return fmt.Errorf("setting the Workload transform: %w", err)
	}
	syncChecks := []cache.InformerSynced{workloads.HasSynced, checks.HasSynced, flavors.HasSynced}
	if options.WorkloadHandler != nil {
		registration, err := workloads.AddEventHandler(options.WorkloadHandler)
		if err != nil {
			return fmt.Errorf("adding the Workload handler: %w", err)
		}
		syncChecks = append(syncChecks, registration.HasSynced)
	}
	go workloads.RunWithContext(ctx)
	go checks.RunWithContext(ctx)
	go flavors.RunWithContext(ctx)
	if !cache.WaitForNamedCacheSyncWithContext(ctx, syncChecks...) {
		return ctx.Err()
	}

	c := &controller{
		Options:      options,
		kueueClient:  client,
		checks:       checks.GetStore(),
		flavors:      flavors.GetStore(),
		workers:      berthClient.BerthV1alpha1().GPUWorkers(),
		pools:        berthClient.BerthV1alpha1().GPUNodePools(),
		reservations: map[string]*activeReservation{},
	}
	c.restoreReservations(ctx, workloads.GetStore())
	return errors.Join(
		controllerutil.Start(ctx, workloads, c.reconcileWorkload),
		controllerutil.Start(ctx, checks, c.reconcileAdmissionCheck),
	)
}

// restoreReservations runs before any pod is scheduled. Workloads whose check is Ready get their capacity first, and
// then the Pending ones, which may have been waiting for terminating pods.
func (c *controller) restoreReservations(ctx context.Context, workloads cache.Store) {
	for _, restoredStage := range []stage{stageReserved, stagePending} {
		isInStage := func(workload *kueue.Workload) bool { return c.getStage(workload) == restoredStage }
		controllerutil.ReconcileMatching(ctx, workloads, isInStage, c.reconcileWorkload)
	}
}

// trimWorkload is the informer's transform. It drops the pod sets of queued and finished Workloads, which are the
// majority.
func trimWorkload(object any) (any, error) {
	workload, isWorkload := object.(*kueue.Workload)
	if !isWorkload {
		return object, nil
	}
	workload.ManagedFields = nil
	if !kueueworkload.HasQuota(workload) {
		workload.Spec.PodSets = nil
	}
	return workload, nil
}

// reconcileAdmissionCheck sets the Active condition of an AdmissionCheck that names Berth as its controller. A
// ClusterQueue admits no Workload while one of its checks is inactive.
func (c *controller) reconcileAdmissionCheck(
	ctx context.Context, _ string, check *kueue.AdmissionCheck,
) (time.Duration, error) {
	if check == nil || check.Spec.ControllerName != v1alpha1.CardFitController {
		return 0, nil
	}
	check = check.DeepCopy()
	isChanged := meta.SetStatusCondition(&check.Status.Conditions, metav1.Condition{
		Type:               kueue.AdmissionCheckActive,
		Status:             metav1.ConditionTrue,
		Reason:             "Active",
		Message:            "berth-scheduler is the controller of this check",
		ObservedGeneration: check.Generation,
		LastTransitionTime: metav1.NewTime(c.Clock.Now()),
	})
	if !isChanged {
		return 0, nil
	}
	if err := c.kueueClient.updateCheckStatus(ctx, check); err != nil {
		return 0, fmt.Errorf("activating AdmissionCheck %q: %w", check.Name, err)
	}
	klog.FromContext(ctx).V(2).Info("Activated AdmissionCheck", "admissionCheck", klog.KObj(check))
	return 0, nil
}
