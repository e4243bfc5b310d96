// Package scaleup requests the nodes that pending pods need from a node autoscaler.
//
// An autoscaler does not know Berth's resources, so it adds no node for a pod that waits for a card. The Reconciler
// computes the nodes with package nodeplan, and creates one placeholder pod of the default scheduler for each. All of its
// state is in those pods, in a label on the nodes and in the status of the GPUNodePools.
package scaleup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/clustercache"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
)

// +kubebuilder:rbac:groups=berth.sh,resources=gpunodepools,verbs=get;list;watch

const (
	// resyncPeriod is the interval at which changes without an event are noticed, such as those of a GPUPolicy.
	resyncPeriod = time.Minute
	// minPause is the minimum time between two passes, in which events accumulate. After a longer pass the pause is as
	// long as the pass, so that planning uses half of a core at most.
	minPause = 250 * time.Millisecond
)

// Reconciler reconciles all GPUNodePools together.
type Reconciler struct {
	client client.Client
	// apiReader reads the pools and the placeholders, so that a pass always sees the writes of the previous one.
	apiReader client.Reader
	cluster   *clustercache.Cache
	recorder  events.EventRecorder
	clock     clock.PassiveClock
	// namespace contains the placeholders.
	namespace string

	reporter     demandReporter
	nextPassTime time.Time
}

// NewReconciler returns a Reconciler that creates placeholders in namespace.
func NewReconciler(
	writer client.Client, apiReader client.Reader, cluster *clustercache.Cache,
	recorder events.EventRecorder, clock clock.PassiveClock, namespace string,
) *Reconciler {
	return &Reconciler{
		client:    writer,
		apiReader: apiReader,
		cluster:   cluster,
		recorder:  recorder,
		clock:     clock,
		namespace: namespace,
		reporter:  demandReporter{recorder: recorder},
	}
}

// Reconcile runs one pass over all pools. Without a pool, it stops the cluster cache. Kubernetes garbage collects the
// placeholders of a deleted pool.
func (r *Reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	startTime := r.clock.Now()
	if startTime.Before(r.nextPassTime) {
		return reconcile.Result{RequeueAfter: r.nextPassTime.Sub(startTime)}, nil
	}
	var poolList v1alpha1.GPUNodePoolList
	if err := r.apiReader.List(ctx, &poolList); err != nil {
		return reconcile.Result{}, fmt.Errorf("listing GPUNodePools: %w", err)
	}
	pools := slices.DeleteFunc(poolList.Items, func(pool v1alpha1.GPUNodePool) bool { return pool.DeletionTimestamp != nil })
	if len(pools) == 0 {
		r.cluster.Stop()
		r.reporter.lastMessages = nil
		return reconcile.Result{}, nil
	}

	deadline, err := r.reconcilePools(ctx, pools)
	endTime := r.clock.Now()
	r.nextPassTime = endTime.Add(min(max(minPause, endTime.Sub(startTime)), resyncPeriod))
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(minPause, deadline.Sub(endTime))}, nil
}

// reconcilePools returns the time at which the next pass is due. An error in one pool does not affect the others.
func (r *Reconciler) reconcilePools(ctx context.Context, poolObjects []v1alpha1.GPUNodePool) (time.Time, error) {
	if err := r.observeCluster(ctx); err != nil {
		return time.Time{}, err
	}
	objects, err := r.cluster.ReadObjects(ctx)
	if err != nil {
		return time.Time{}, err
	}
	var placeholders corev1.PodList
	err = r.apiReader.List(ctx, &placeholders, client.InNamespace(r.namespace), client.HasLabels{v1alpha1.LabelNodeRequest})
	if err != nil {
		return time.Time{}, fmt.Errorf("listing the placeholder pods: %w", err)
	}

	now := r.clock.Now()
	var errs []error
	var pools []*poolRequests
	requestsByPool := map[string]*poolRequests{}
	for index := range poolObjects {
		object := &poolObjects[index]
		ownPlaceholders := listOwnPlaceholders(object, placeholders.Items)
		pool, specErr := nodeplan.NewPool(object, objects.Nodes, objects.Cards, now)
		if specErr != nil {
			errs = append(errs, r.deletePods(ctx, ownPlaceholders), r.updateStatus(ctx, object, buildInvalidStatus(object, specErr, now)))
			continue
		}
		requestsByPool[object.Name] = newPoolRequests(pool, ownPlaceholders, now)
		pools = append(pools, requestsByPool[object.Name])
	}
	plan, use, err := r.computePlan(ctx, &objects, pools, now)
	if err != nil {
		return time.Time{}, err
	}

	deadline := now.Add(resyncPeriod)
	for _, requests := range pools {
		name := requests.pool.Object.Name
		requests.applyPlan(plan.Nodes[name], use)
		if err := r.writePool(ctx, requests, plan.Results); err != nil {
			errs = append(errs, fmt.Errorf("GPUNodePool %q: %w", name, err))
		}
		deadline = requests.findNextDeadline(deadline)
	}
	r.reporter.reportResults(plan.Results, requestsByPool)
	return deadline, errors.Join(errs...)
}

// listOwnPlaceholders returns the placeholders of pool that are not being deleted.
func listOwnPlaceholders(pool *v1alpha1.GPUNodePool, placeholders []corev1.Pod) []*corev1.Pod {
	var own []*corev1.Pod
	for index := range placeholders {
		pod := &placeholders[index]
		if metav1.IsControlledBy(pod, pool) && pod.DeletionTimestamp == nil {
			own = append(own, pod)
		}
	}
	return own
}
