// Package conflicts fails a pod whose grant cannot be satisfied, so that its owner replaces it. Such a grant results
// when two schedulers allocate the same capacity, or when a card's size is reduced.
package conflicts

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// +kubebuilder:rbac:groups="",resources=pods/status,verbs=patch

// recheckPeriod is how often a blocked pod, one whose container could not be created, is checked for a conflict.
const recheckPeriod = 2 * time.Second

// Reconciler reconciles pods whose containers the agent has rejected.
type Reconciler struct {
	client         client.Client
	pods           *podcache.Cache
	recorder       events.EventRecorder
	failedPodCount atomic.Int64
}

// NewReconciler returns a Reconciler. cachedClient must index GPUCards by node.
func NewReconciler(cachedClient client.Client, pods *podcache.Cache, recorder events.EventRecorder) *Reconciler {
	return &Reconciler{client: cachedClient, pods: pods, recorder: recorder}
}

// SetupWithManager adds the Reconciler to mgr.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	onlyBlockedPods := predicate.NewPredicateFuncs(func(object client.Object) bool {
		return isBlocked(object.(*podcache.Pod))
	})
	return builder.ControllerManagedBy(mgr).
		Named("conflicts").
		For(&corev1.Pod{}, builder.WithPredicates(onlyBlockedPods)).
		Complete(r)
}

// FailedPodCount returns the number of pods that the Reconciler has failed.
func (r *Reconciler) FailedPodCount() int64 {
	return r.failedPodCount.Load()
}

// Reconcile fails a blocked pod if its grant conflicts, and otherwise checks the pod again later.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod := r.pods.Get(request.NamespacedName)
	if pod == nil || !isBlocked(pod) {
		return reconcile.Result{}, nil
	}
	nodeName := pod.Spec.NodeName
	var cards v1alpha1.GPUCardList
	if err := r.client.List(ctx, &cards, kube.MatchNodeName(nodeName), client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, fmt.Errorf("listing the GPUCards of node %q: %w", nodeName, err)
	}
	conflict := validateGrants(pod, cards.Items, r.pods.ListOnNode(nodeName))
	if conflict == nil {
		return reconcile.Result{RequeueAfter: recheckPeriod}, nil
	}

	err := r.failPod(ctx, pod.Pod, fmt.Sprintf("Grant cannot be satisfied on node %q: %.700s", nodeName, conflict))
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: recheckPeriod}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

// failPod sets the phase of pod to Failed, unless pod has changed since it was cached.
func (r *Reconciler) failPod(ctx context.Context, pod *corev1.Pod, message string) error {
	failedPod := pod.DeepCopy()
	failedPod.Status.Phase = corev1.PodFailed
	failedPod.Status.Reason = v1alpha1.EventGrantConflict
	failedPod.Status.Message = message
	patch := client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{})
	if err := r.client.Status().Patch(ctx, failedPod, patch); err != nil {
		return fmt.Errorf("setting the phase of pod %s/%s to Failed: %w", pod.Namespace, pod.Name, err)
	}
	r.recorder.Eventf(pod, nil, corev1.EventTypeWarning, v1alpha1.EventGrantConflict, "Fail", "%s", message)
	log.FromContext(ctx).V(2).Info("Failed pod because of a grant conflict", "pod", klog.KObj(pod), "message", message)
	r.failedPodCount.Add(1)
	return nil
}

// isBlocked reports whether pod is waiting for a container that could not be created.
func isBlocked(pod *podcache.Pod) bool {
	return pod.HasCreateError && pod.DeletionTimestamp == nil
}

// validateGrants returns an error if the grants of pod do not fit together with those of the other pods on its node.
// Terminating pods are ignored. So are other blocked pods, because the agent admits the first of them that fits.
func validateGrants(pod *podcache.Pod, cards []v1alpha1.GPUCard, nodePods []*podcache.Pod) error {
	blockedUIDs := sets.New(pod.UID)
	for _, nodePod := range nodePods {
		if isBlocked(nodePod) {
			blockedUIDs.Insert(nodePod.UID)
		}
	}
	cluster := state.NewFromObjects(nil, cards, podcache.ToCorePods(nodePods))
	node := cluster.Node(pod.Spec.NodeName).Without(func(allocation *state.PodAllocation) bool {
		return allocation.Terminating || blockedUIDs.Has(allocation.PodUID)
	})
	grants := state.ParseBoundAllocation(pod.Pod).Grants
	for index := range grants {
		// A card that is missing or has no known size may become available again.
		if card := node.FindCard(grants[index].Card); card == nil || card.VRAM == 0 {
			return nil
		}
	}
	return node.ValidateGrants(grants)
}
