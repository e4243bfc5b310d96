package kubelet

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// reconcilePod starts or stops the containers of a pod, and updates its status. The workqueue never passes one pod to two
// workers at the same time.
func (k *Kubelets) reconcilePod(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var pod corev1.Pod
	err := k.client.Get(ctx, req.NamespacedName, &pod)
	if apierrors.IsNotFound(err) {
		k.stopPodSandbox(ctx, req.NamespacedName)
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	n := k.getNode(pod.Spec.NodeName)
	if n == nil {
		// The pod belongs to a real node that has joined the sandbox, or to a node that has been removed.
		k.stopPodSandbox(ctx, req.NamespacedName)
		return reconcile.Result{}, nil
	}

	isTerminating := pod.DeletionTimestamp != nil
	if isTerminating {
		if remaining := computeExitTime(&pod).Sub(k.clock.Now()); remaining > 0 {
			return reconcile.Result{RequeueAfter: remaining}, nil
		}
	}
	if isTerminating || state.IsFinished(&pod) {
		k.stopPodSandbox(ctx, req.NamespacedName)
		return reconcile.Result{}, k.completeDeletion(ctx, &pod)
	}

	oldStatus := pod.Status.DeepCopy()
	requeueAfter, syncErr := k.syncActivePod(ctx, n, &pod)
	var updateErr error
	if !equality.Semantic.DeepEqual(oldStatus, &pod.Status) {
		updateErr = ignoreConflictAndNotFound(k.client.Status().Update(ctx, &pod))
	}
	if err := errors.Join(syncErr, updateErr); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: requeueAfter}, nil
}

// syncActivePod admits pod, starts its containers and sets its status. It returns the delay after which it must be called
// again, or 0.
func (k *Kubelets) syncActivePod(ctx context.Context, n *node, pod *corev1.Pod) (time.Duration, error) {
	key := client.ObjectKeyFromObject(pod)
	sandbox := k.getPodSandbox(key)
	if sandbox != nil && sandbox.pod.Record.PodUID != pod.UID {
		// The pod has been recreated with the same name.
		k.stopPodSandbox(ctx, key)
		sandbox = nil
	}
	decision, err := k.admitPod(ctx, n, pod)
	if err != nil {
		return 0, err
	}
	if decision.rejection != nil {
		setRejectedStatus(pod, decision.rejection, k.clock.Now())
		return 0, nil
	}

	n.runtimeMu.RLock()
	defer n.runtimeMu.RUnlock()
	if sandbox == nil {
		sandbox = k.startPodSandbox(ctx, n, pod)
		k.setPodSandbox(key, sandbox)
	}
	requeueAfter, err := sandbox.syncContainers(ctx, pod)
	setResourceStatus(pod, decision)
	if decision.pendingResize != nil && requeueAfter == 0 {
		requeueAfter = resizeRetryPeriod
	}
	return requeueAfter, err
}

// stopPodSandbox stops the pod that runs under key, if there is one.
func (k *Kubelets) stopPodSandbox(ctx context.Context, key types.NamespacedName) {
	sandbox := k.getPodSandbox(key)
	if sandbox == nil {
		return
	}
	sandbox.node.runtimeMu.RLock()
	defer sandbox.node.runtimeMu.RUnlock()
	sandbox.stop(ctx)
	k.deletePodSandbox(key)
}

// completeDeletion deletes a terminating pod whose containers have exited, and does nothing for any other pod.
func (k *Kubelets) completeDeletion(ctx context.Context, pod *corev1.Pod) error {
	isInGracePeriod := ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0
	// The API server needs two writes for a forced deletion. If the request is canceled between them, the pod remains.
	isPartiallyDeleted := pod.DeletionTimestamp != nil && len(pod.Finalizers) == 0
	if !isInGracePeriod && !isPartiallyDeleted {
		return nil
	}
	return ignoreConflictAndNotFound(k.client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}))
}

// ignoreConflictAndNotFound drops the errors that a concurrent write causes. That write triggers another reconcile.
func ignoreConflictAndNotFound(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// computeExitTime returns the time at which the containers of a terminating pod exit. That is the time of the deletion
// request plus the longest preStop sleep, up to the grace period.
func computeExitTime(pod *corev1.Pod) time.Time {
	var preStopSleep time.Duration
	for _, container := range pod.Spec.Containers {
		lifecycle := container.Lifecycle
		if lifecycle != nil && lifecycle.PreStop != nil && lifecycle.PreStop.Sleep != nil {
			preStopSleep = max(preStopSleep, time.Duration(lifecycle.PreStop.Sleep.Seconds)*time.Second)
		}
	}
	// DeletionTimestamp is the end of the grace period.
	gracePeriod := time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
	requestTime := pod.DeletionTimestamp.Add(-gracePeriod)
	return requestTime.Add(min(preStopSleep, gracePeriod))
}
