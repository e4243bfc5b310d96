package placeholder

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/berth-sh/berth/pkg/core/objectname"
)

// reconcilePods creates the missing placeholders of a node, and only then deletes the obsolete ones. It returns the
// obsolete placeholders that remain. A request that fails for one placeholder does not prevent those for the others.
func (p *Publisher) reconcilePods(
	ctx context.Context, nodeName string, reservations []Reservation, obsoleteSince obsoleteTimes,
) (obsoleteTimes, error) {
	unmatchedPods, err := p.listPods(ctx, nodeName)
	if err != nil {
		return obsoleteSince, err
	}
	var owner metav1.OwnerReference
	if len(reservations) > 0 {
		owner, err = p.owner.ensureCurrent(ctx)
		if err != nil {
			return obsoleteSince, err
		}
	}

	var errs []error
	for _, reservation := range reservations {
		key, err := reservation.computeKey()
		if err != nil {
			return obsoleteSince, err
		}
		var existingPod *corev1.Pod
		index := slices.IndexFunc(unmatchedPods, func(pod *corev1.Pod) bool { return pod.Annotations[annotationKey] == key })
		if index >= 0 {
			existingPod = unmatchedPods[index]
			unmatchedPods = slices.Delete(unmatchedPods, index, index+1)
		}
		// A placeholder of an earlier owner Job is replaced, because it would be deleted when that Job expires.
		if existingPod != nil && isOwnedBy(existingPod, owner.UID) {
			errs = append(errs, p.nominatePod(ctx, existingPod, nodeName))
		} else {
			errs = append(errs, p.replacePod(ctx, existingPod, newPod(nodeName, key, reservation, owner), nodeName))
		}
	}

	remaining, err := p.deleteObsoletePods(ctx, unmatchedPods, obsoleteSince)
	return remaining, errors.Join(append(errs, err)...)
}

// listPods returns the placeholders of a node that are not terminating. The nominated ones come first, so that a
// duplicate whose nomination has failed does not make the effective placeholder obsolete.
func (p *Publisher) listPods(ctx context.Context, nodeName string) ([]*corev1.Pod, error) {
	options := metav1.ListOptions{LabelSelector: Label + "=" + objectname.NodeLabelValue(nodeName)}
	list, err := p.client.CoreV1().Pods(p.namespace).List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	var nominatedPods, otherPods []*corev1.Pod
	for index := range list.Items {
		pod := &list.Items[index]
		if pod.DeletionTimestamp != nil {
			continue
		}
		if pod.Status.NominatedNodeName == nodeName {
			nominatedPods = append(nominatedPods, pod)
		} else {
			otherPods = append(otherPods, pod)
		}
	}
	return slices.Concat(nominatedPods, otherPods), nil
}

// replacePod creates and nominates desiredPod, and then deletes oldPod, which may be nil.
func (p *Publisher) replacePod(ctx context.Context, oldPod, desiredPod *corev1.Pod, nodeName string) error {
	createdPod, err := p.client.CoreV1().Pods(p.namespace).Create(ctx, desiredPod, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("creating a pod: %w", err)
	}
	klog.FromContext(ctx).V(4).Info("Created placeholder pod",
		"pod", klog.KObj(createdPod), "node", nodeName, "reservedFor", createdPod.Annotations[annotationReservedFor])
	if err := p.nominatePod(ctx, createdPod, nodeName); err != nil {
		return err
	}
	if oldPod == nil {
		return nil
	}
	// deleteDelay does not apply: while kube-scheduler counts both placeholders, it may preempt for a pod that fits.
	return p.deletePod(ctx, oldPod)
}

// nominatePod sets the status.nominatedNodeName of a placeholder, unless it is already nodeName.
func (p *Publisher) nominatePod(ctx context.Context, pod *corev1.Pod, nodeName string) error {
	if pod.Status.NominatedNodeName == nodeName {
		return nil
	}
	patch := fmt.Appendf(nil, `{"status":{"nominatedNodeName":%q}}`, nodeName)
	_, err := p.client.CoreV1().Pods(p.namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil {
		return fmt.Errorf("nominating pod %q: %w", pod.Name, err)
	}
	return nil
}

// deleteObsoletePods deletes those of pods that have been obsolete for deleteDelay, and returns the others.
func (p *Publisher) deleteObsoletePods(
	ctx context.Context, pods []*corev1.Pod, obsoleteSince obsoleteTimes,
) (obsoleteTimes, error) {
	remaining := obsoleteTimes{}
	var errs []error
	for _, pod := range pods {
		since, isKnown := obsoleteSince[pod.UID]
		if !isKnown {
			since = p.clock.Now()
		}
		if p.clock.Since(since) < deleteDelay {
			remaining[pod.UID] = since
			continue
		}
		errs = append(errs, p.deletePod(ctx, pod))
	}
	return remaining, errors.Join(errs...)
}

func (p *Publisher) deletePod(ctx context.Context, pod *corev1.Pod) error {
	err := p.client.CoreV1().Pods(p.namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting pod %q: %w", pod.Name, err)
	}
	klog.FromContext(ctx).V(4).Info("Deleted placeholder pod", "pod", klog.KObj(pod))
	return nil
}
