package plugin

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/berth-sh/berth/apis/v1alpha1"
	listersv1alpha1 "github.com/berth-sh/berth/pkg/kube/listers/apis/v1alpha1"
)

// +kubebuilder:rbac:groups="",resources=resourcequotas,verbs=list;watch
// +kubebuilder:rbac:groups=scheduling.k8s.io,resources=priorityclasses,verbs=list;watch

// addEventHandlers keeps the shared state current from the informers. The state is complete once all of the returned
// functions return true.
func (s *sharedState) addEventHandlers(
	factory informers.SharedInformerFactory, berth *berthInformers,
) ([]toolscache.InformerSynced, error) {
	if err := s.createSizer(factory, berth); err != nil {
		return nil, err
	}
	core := factory.Core().V1()
	priorityClasses := factory.Scheduling().V1().PriorityClasses()
	pdbs := factory.Policy().V1().PodDisruptionBudgets()
	policyLister := berth.policies.Lister()
	reloadPolicies := func(*v1alpha1.GPUPolicy) { s.reloadPolicies(policyLister) }

	handlers := map[toolscache.SharedIndexInformer]toolscache.ResourceEventHandler{
		core.Pods().Informer():           newEventHandler(s.setPod, s.removePod),
		core.Nodes().Informer():          newEventHandler(s.setNode, s.cache.RemoveNode),
		core.Namespaces().Informer():     newEventHandler(s.setNamespace, s.removeNamespace),
		core.ResourceQuotas().Informer(): newEventHandler(s.cache.SetResourceQuota, s.cache.RemoveResourceQuota),
		priorityClasses.Informer():       newEventHandler(s.cache.SetPriorityClass, s.cache.RemovePriorityClass),
		pdbs.Informer():                  newEventHandler(s.pdbs.SetPDB, s.pdbs.RemovePDB),
		berth.cards:                      newEventHandler(s.setCard, s.cache.RemoveCard),
		berth.workingSets.Informer():     newEventHandler(s.setWorkingSet, s.removeWorkingSet),
		berth.policies.Informer():        newEventHandler(reloadPolicies, reloadPolicies),
	}
	// GPURepacks need no handler here: the repack controller adds its own later, and requires a synced informer.
	hasSynced := []toolscache.InformerSynced{berth.repacks.Informer().HasSynced}
	for informer, handler := range handlers {
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return nil, fmt.Errorf("adding an event handler: %w", err)
		}
		hasSynced = append(hasSynced, registration.HasSynced)
	}
	return hasSynced, nil
}

// newEventHandler returns a handler that calls set for each added or updated object, and remove for each deleted one.
func newEventHandler[T metav1.Object](set, remove func(T)) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) {
			set(object.(T))
		},
		UpdateFunc: func(oldObject, newObject any) {
			// After a gap in the watch, an object that was deleted and created again arrives as one update.
			if oldObject.(T).GetUID() != newObject.(T).GetUID() {
				remove(oldObject.(T))
			}
			set(newObject.(T))
		},
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			if deleted, ok := object.(T); ok {
				remove(deleted)
			}
		},
	}
}

// setPod handles the creation or update of any pod in the cluster.
func (s *sharedState) setPod(pod *corev1.Pod) {
	if s.placeholders.IsPlaceholder(pod) {
		// A placeholder represents a reservation that is already in the cache, so only its Publisher is notified.
		s.placeholders.Observe(pod)
		return
	}
	s.affinities.addPod(pod)
	if pod.Spec.NodeName != "" {
		s.setBoundPod(pod)
	} else {
		s.setUnboundPod(pod)
	}
}

// setBoundPod records the allocation of a pod that any scheduler has bound.
func (s *sharedState) setBoundPod(pod *corev1.Pod) {
	if s.hasOtherScheduler(pod) {
		s.otherSchedulers.SetPod(pod, s.clock.Now())
	}
	s.removePendingState(pod)
	// A resize changes the spec, and so increments the generation. The other schedulers may retry their rejected pods
	// on the capacity that it frees.
	mayBeResized := pod.Generation > 1
	if mayBeResized {
		s.otherSchedulers.RecordNodeChange(pod.Spec.NodeName, s.clock.Now())
	}
	s.cache.SetPod(pod)
	s.resizes.ObservePod(pod)
}

// setUnboundPod records a pod that has no node yet.
func (s *sharedState) setUnboundPod(pod *corev1.Pod) {
	if !s.hasOtherScheduler(pod) {
		s.cache.SetPod(pod)
		return
	}
	// The tracker tells the bind gate that the pod may be bound to any suitable node at any moment.
	s.otherSchedulers.SetPod(pod, s.clock.Now())
	// The cache counts the pod's requests only against the node that the pod is nominated to, if there is one.
	s.cache.SetOtherSchedulerPod(pod)
}

// hasOtherScheduler reports whether pod names a scheduler that is not a profile of this process.
func (s *sharedState) hasOtherScheduler(pod *corev1.Pod) bool {
	return !s.schedulerNames.Has(pod.Spec.SchedulerName)
}

// removePod handles a pod that has finished or has been deleted.
func (s *sharedState) removePod(pod *corev1.Pod) {
	s.affinities.removePod(pod.UID)
	// The removal of any pod, even a placeholder, frees capacity that another scheduler may use.
	s.otherSchedulers.RemovePod(pod, s.clock.Now())
	if s.placeholders.IsPlaceholder(pod) {
		// Observe only schedules a sync of the placeholder's node, so it serves for deletions as well as for updates.
		// The sync creates the placeholder again if its reservation still exists.
		s.placeholders.Observe(pod)
		return
	}
	s.removePendingState(pod)
	s.cache.RemovePod(pod)
	s.resizes.ObservePod(pod)
}

// setCard adds or updates a card, whose status has the agent's acknowledgements of resizes.
func (s *sharedState) setCard(card *v1alpha1.GPUCard) {
	s.cache.SetCard(card)
	s.resizes.ObserveCard(card)
}

// removePendingState stops requeueing a pod that has been bound or deleted.
func (s *sharedState) removePendingState(pod *corev1.Pod) {
	s.pdbs.RemoveBlockedPod(pod)
	s.cache.RemovePendingState(pod)
}

// setNode adds or updates a node. After a change, the other schedulers may retry their rejected pods on it.
func (s *sharedState) setNode(node *corev1.Node) {
	hasChanged := s.cache.SetNode(node)
	if hasChanged {
		s.otherSchedulers.RecordNodeChange(node.Name, s.clock.Now())
	}
}

// reloadPolicies replaces the GPUPolicies in the cache with all those in lister.
func (s *sharedState) reloadPolicies(lister listersv1alpha1.GPUPolicyLister) {
	cachedPolicies, _ := lister.List(labels.Everything()) // A lister returns no error.
	policies := make([]v1alpha1.GPUPolicy, len(cachedPolicies))
	for index, policy := range cachedPolicies {
		policies[index] = *policy
	}
	s.cache.SetPolicies(policies)
}
