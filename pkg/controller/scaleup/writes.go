package scaleup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
)

// The admission policies berth-node-requests and berth-controller-nodes limit the first two permissions.
// +kubebuilder:rbac:groups="",resources=pods,verbs=create;delete,namespace=berth-system
// +kubebuilder:rbac:groups="",resources=nodes,verbs=patch
// +kubebuilder:rbac:groups=berth.sh,resources=gpunodepools/status,verbs=patch

// maxConcurrentWrites limits the requests that are in flight for one pool.
const maxConcurrentWrites = 16

// writePool makes the writes that requests has decided. Their order keeps the autoscaler from seeing more requests than
// are needed, and from seeing a retained node without a placeholder.
func (r *Reconciler) writePool(ctx context.Context, requests *poolRequests, results []nodeplan.Result) error {
	object := requests.pool.Object
	if requests.hasNewFailure {
		// The backoff is stored before the overdue placeholders are deleted, so that a restart cannot lose it.
		if err := r.updateStatus(ctx, object, requests.buildStatus(results, nil)); err != nil {
			return err
		}
	}
	if err := r.labelNodes(ctx, requests.pool.Members); err != nil {
		return err
	}
	var unbound, bound []*corev1.Pod
	for _, pod := range requests.toDelete {
		if pod.Spec.NodeName == "" {
			unbound = append(unbound, pod)
		} else {
			bound = append(bound, pod)
		}
	}
	if err := r.deletePods(ctx, unbound); err != nil {
		return err
	}
	createErr := writeConcurrently(requests.toCreate, func(pod *corev1.Pod) error {
		pod.Namespace = r.namespace
		return r.client.Create(ctx, pod)
	})
	if createErr == nil && requests.addedCount > 0 {
		r.recorder.Eventf(object, nil, corev1.EventTypeNormal, v1alpha1.ReasonNodesRequested, eventAction,
			"Requested %s, and now waits for %d.", display.FormatCount(requests.addedCount, "node"), requests.requestedCount)
	}
	return errors.Join(createErr, r.deletePods(ctx, bound), r.updateStatus(ctx, object, requests.buildStatus(results, createErr)))
}

// labelNodes sets LabelCardsSeen on the members that have finished starting.
func (r *Reconciler) labelNodes(ctx context.Context, members []nodeplan.Member) error {
	return writeConcurrently(members, func(member nodeplan.Member) error {
		value := strconv.FormatBool(member.Phase == nodeplan.NodeStarted)
		if member.Phase == nodeplan.NodeStarting || member.Node.Labels[v1alpha1.LabelCardsSeen] == value {
			return nil
		}
		node := member.Node.DeepCopy()
		metav1.SetMetaDataLabel(&node.ObjectMeta, v1alpha1.LabelCardsSeen, value)
		if err := r.client.Patch(ctx, node, client.MergeFrom(member.Node)); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("setting the label %s of node %q: %w", v1alpha1.LabelCardsSeen, node.Name, err)
		}
		return nil
	})
}

func (r *Reconciler) deletePods(ctx context.Context, pods []*corev1.Pod) error {
	return writeConcurrently(pods, func(pod *corev1.Pod) error {
		if err := r.client.Delete(ctx, pod, client.GracePeriodSeconds(0)); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting the placeholder pod %q: %w", pod.Name, err)
		}
		return nil
	})
}

// updateStatus stores status in object if it differs. It records a warning when a cause that prevents requests is new.
func (r *Reconciler) updateStatus(ctx context.Context, object *v1alpha1.GPUNodePool, status v1alpha1.GPUNodePoolStatus) error {
	if equality.Semantic.DeepEqual(object.Status, status) {
		return nil
	}
	oldCondition := meta.FindStatusCondition(object.Status.Conditions, v1alpha1.ConditionAbleToScaleUp)
	encoded, err := json.Marshal(status)
	if err != nil {
		return fmt.Errorf("encoding the status: %w", err)
	}
	// A merge patch would omit the counts that have always been zero.
	patch := client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op": "add", "path": "/status", "value": %s}]`, encoded))
	if err := r.client.Status().Patch(ctx, object.DeepCopy(), patch); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("updating the status: %w", err))
	}
	object.Status = status

	condition := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionAbleToScaleUp)
	isNewCause := oldCondition == nil || oldCondition.Reason != condition.Reason ||
		oldCondition.ObservedGeneration != condition.ObservedGeneration
	if condition.Status == metav1.ConditionFalse && isNewCause {
		r.recorder.Eventf(object, nil, corev1.EventTypeWarning, condition.Reason, eventAction, "%s", condition.Message)
	}
	return nil
}

// writeConcurrently calls write for each of items, and returns the first error.
func writeConcurrently[T any](items []T, write func(T) error) error {
	var group errgroup.Group
	group.SetLimit(maxConcurrentWrites)
	for _, item := range items {
		group.Go(func() error { return write(item) })
	}
	return group.Wait()
}
