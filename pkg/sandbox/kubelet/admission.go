package kubelet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// resizeRetryPeriod is the interval between retries of a deferred resize.
const resizeRetryPeriod = time.Second

// insufficientResource is the first resource of a pod that does not fit its node. CPU is in millicores.
type insufficientResource struct {
	name      corev1.ResourceName
	requested int64
	used      int64
	capacity  int64
}

// formatMessage returns the text of the kubelet's InsufficientResourceError.
func (r *insufficientResource) formatMessage() string {
	return fmt.Sprintf("Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d",
		r.name, r.requested, r.used, r.capacity)
}

// formatReason returns the status.reason of a rejected pod, such as OutOfcpu.
func (r *insufficientResource) formatReason() string {
	return "OutOf" + string(r.name)
}

// admission is a kubelet's decision on one pod.
type admission struct {
	// allocated is the pod as it was admitted or last resized.
	allocated *corev1.Pod
	requests  corev1.ResourceList
	// rejection is set for a pod that did not fit. A rejection is final.
	rejection *insufficientResource
	// pendingResize is set while the resources in the pod's spec do not fit.
	pendingResize *insufficientResource
}

// admissionCache holds the decisions of one node's kubelet.
type admissionCache struct {
	mu    sync.Mutex
	byPod map[types.NamespacedName]admission
}

// admitPod admits or rejects a new pod, and accepts or defers the resize of an admitted pod.
func (k *Kubelets) admitPod(ctx context.Context, n *node, pod *corev1.Pod) (admission, error) {
	decisions := &n.admissions
	decisions.mu.Lock()
	defer decisions.mu.Unlock()

	key := client.ObjectKeyFromObject(pod)
	previous, found := decisions.byPod[key]
	wasSeenBefore := found && previous.allocated.UID == pod.UID
	if wasSeenBefore && previous.rejection != nil {
		return previous, nil
	}
	decision := admission{allocated: pod.DeepCopy(), requests: computeRequests(pod)}
	isResize := wasSeenBefore && !equality.Semantic.DeepEqual(previous.requests, decision.requests)
	if !wasSeenBefore || isResize {
		allocatable, err := k.getAllocatable(ctx, n, pod.Spec.NodeName)
		if err != nil {
			return admission{}, err
		}
		used, err := k.sumActiveRequests(ctx, decisions, key)
		if err != nil {
			return admission{}, err
		}
		insufficient := findInsufficientResource(decision.requests, used, allocatable)
		switch {
		case insufficient != nil && isResize:
			// The pod keeps running with its previous resources.
			decision = previous
			decision.pendingResize = insufficient
		case insufficient != nil:
			decision.rejection = insufficient
			k.recorder.Eventf(pod, nil, corev1.EventTypeWarning, insufficient.formatReason(), "Admit",
				"%s", insufficient.formatMessage())
		}
	}
	decisions.byPod[key] = decision
	return decision, nil
}

// getAllocatable returns the Node's status.allocatable. As in a kubelet, the initial value applies while there is no Node.
func (k *Kubelets) getAllocatable(ctx context.Context, n *node, nodeName string) (corev1.ResourceList, error) {
	var object corev1.Node
	err := k.client.Get(ctx, client.ObjectKey{Name: nodeName}, &object)
	if apierrors.IsNotFound(err) {
		return n.options.InitialAllocatable, nil
	}
	return object.Status.Allocatable, err
}

// sumActiveRequests sums the requests of a node's active pods other than excluded, and drops the decisions on inactive pods.
// A kubelet handles pod updates in order, but the workers here do not. So each pod's state comes
// from the cache, which is at least as new as the pod that is being admitted.
func (k *Kubelets) sumActiveRequests(
	ctx context.Context, decisions *admissionCache, excluded types.NamespacedName,
) (corev1.ResourceList, error) {
	used := corev1.ResourceList{}
	for key, decision := range decisions.byPod {
		if key == excluded {
			continue
		}
		var current corev1.Pod
		err := k.client.Get(ctx, key, &current, client.UnsafeDisableDeepCopy)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		isDeletedOrReplaced := current.UID != decision.allocated.UID
		if isDeletedOrReplaced || hasExited(&current, k.clock.Now()) {
			delete(decisions.byPod, key)
			continue
		}
		if decision.rejection != nil {
			continue
		}
		for name, quantity := range decision.requests {
			total := used[name]
			total.Add(quantity)
			used[name] = total
		}
	}
	return used, nil
}

// hasExited reports whether a pod is in a terminal phase, or is terminating and past its exit time.
func hasExited(pod *corev1.Pod, now time.Time) bool {
	if state.IsFinished(pod) {
		return true
	}
	return pod.DeletionTimestamp != nil && !now.Before(computeExitTime(pod))
}

// computeRequests returns the effective requests in a pod's spec, and 1 for the resource "pods".
func computeRequests(pod *corev1.Pod) corev1.ResourceList {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return requests
}

// findInsufficientResource returns nil if requests fit. It checks in the kubelet's order, and like
// the kubelet it ignores a request of zero and an extended resource that the node does not list.
func findInsufficientResource(requests, used, allocatable corev1.ResourceList) *insufficientResource {
	names := []corev1.ResourceName{corev1.ResourcePods, corev1.ResourceCPU, corev1.ResourceMemory}
	names = append(names, slices.Sorted(maps.Keys(allocatable))...)
	for _, name := range names {
		candidate := insufficientResource{
			name:      name,
			requested: getAmount(requests, name),
			used:      getAmount(used, name),
			capacity:  getAmount(allocatable, name),
		}
		if candidate.requested > 0 && candidate.requested > candidate.capacity-candidate.used {
			return &candidate
		}
	}
	return nil
}

// getAmount returns CPU in millicores, and any other resource in its base unit.
func getAmount(list corev1.ResourceList, name corev1.ResourceName) int64 {
	quantity := list[name]
	if name == corev1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}
