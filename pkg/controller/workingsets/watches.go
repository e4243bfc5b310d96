package workingsets

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/kube/eventhandler"
)

const (
	// batchPeriod delays each reconcile, so that the changes of many replicas cause one write to their WorkingSet.
	batchPeriod = time.Second
	workerCount = 4
)

// SetupWithManager adds the Reconciler to mgr.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		Named("workingsets").
		WithOptions(controller.Options{MaxConcurrentReconciles: workerCount}).
		Watches(&v1alpha1.WorkingSet{}, eventhandler.New(handleWorkingSetChange)).
		Watches(&corev1.Pod{}, eventhandler.New(r.handlePodChange)).
		Watches(&v1alpha1.GPUCard{}, eventhandler.New(r.handleCardChange)).
		Complete(r)
}

func enqueueWorkingSet(queue eventhandler.Queue, namespace, name string) {
	queue.AddAfter(reconcile.Request{Namespace: namespace, Name: name}, batchPeriod)
}

func handleWorkingSetChange(oldWorkingSet, newWorkingSet *v1alpha1.WorkingSet, queue eventhandler.Queue) {
	workingSet := cmp.Or(newWorkingSet, oldWorkingSet)
	enqueueWorkingSet(queue, workingSet.Namespace, workingSet.Name)
}

// handlePodChange enqueues the WorkingSets that the pod can affect. A reconcile reads every replica, so during the
// rollout of a large workload that uses no card, the events of its pods must not cause any.
func (r *Reconciler) handlePodChange(oldPod, newPod *podcache.Pod, queue eventhandler.Queue) {
	pod := cmp.Or(newPod, oldPod)
	mayUseCard := pod.Annotations[v1alpha1.AnnotationGrant] != "" || r.mayBeMeasured(pod)
	for _, container := range pod.Containers {
		if mayUseCard || r.mayExist(client.ObjectKey{Namespace: pod.Namespace, Name: container.WorkingSetName}) {
			enqueueWorkingSet(queue, pod.Namespace, container.WorkingSetName)
		}
	}
}

// mayBeMeasured reports whether a cached card has usage of pod, or the cache cannot be read. handleCardChange skips
// such usage if it arrives before the pod.
func (r *Reconciler) mayBeMeasured(pod *podcache.Pod) bool {
	var cards v1alpha1.GPUCardList
	if err := r.client.List(context.Background(), &cards, kube.MatchNodeName(pod.Spec.NodeName), client.UnsafeDisableDeepCopy); err != nil {
		return true
	}
	isOfPod := func(usage v1alpha1.ContainerUsage) bool { return usage.PodUID == pod.UID }
	for index := range cards.Items {
		if usage := cards.Items[index].Status.Usage; usage != nil && slices.ContainsFunc(usage.Containers, isOfPod) {
			return true
		}
	}
	return false
}

// mayExist reports whether the named WorkingSet is cached, or the cache cannot be read.
func (r *Reconciler) mayExist(name client.ObjectKey) bool {
	return !apierrors.IsNotFound(r.client.Get(context.Background(), name, &v1alpha1.WorkingSet{}, client.UnsafeDisableDeepCopy))
}

// handleCardChange enqueues the WorkingSet of each container whose usage has changed.
func (r *Reconciler) handleCardChange(oldCard, newCard *v1alpha1.GPUCard, queue eventhandler.Queue) {
	for _, usage := range listChangedUsage(oldCard, newCard) {
		pod := r.pods.Get(client.ObjectKey{Namespace: usage.Namespace, Name: usage.Pod})
		if pod == nil {
			continue
		}
		for _, container := range pod.Containers {
			if usage.Container == "" || usage.Container == container.Name {
				enqueueWorkingSet(queue, pod.Namespace, container.WorkingSetName)
			}
		}
	}
}

// listChangedUsage returns the usage entries of newCard that oldCard does not have, or all of them if the card's
// readiness has changed. Either card may be nil.
func listChangedUsage(oldCard, newCard *v1alpha1.GPUCard) []v1alpha1.ContainerUsage {
	if newCard == nil || newCard.Status.Usage == nil {
		return nil
	}
	if oldCard == nil || oldCard.Status.Usage == nil || isReady(oldCard) != isReady(newCard) {
		return newCard.Status.Usage.Containers
	}
	var changed []v1alpha1.ContainerUsage
	for _, newUsage := range newCard.Status.Usage.Containers {
		isUnchanged := slices.ContainsFunc(oldCard.Status.Usage.Containers, func(oldUsage v1alpha1.ContainerUsage) bool {
			// The comparison of UIDs avoids most calls of DeepEqual.
			return oldUsage.PodUID == newUsage.PodUID && equality.Semantic.DeepEqual(oldUsage, newUsage)
		})
		if !isUnchanged {
			changed = append(changed, newUsage)
		}
	}
	return changed
}

func isReady(card *v1alpha1.GPUCard) bool {
	return meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionReady)
}
