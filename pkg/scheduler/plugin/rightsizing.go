package plugin

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduler/rightsizing"
)

// createSizer sets s.sizer, which the handler of WorkingSets needs.
func (s *sharedState) createSizer(factory informers.SharedInformerFactory, berth *berthInformers) error {
	sizer, err := rightsizing.New(rightsizing.Options{
		Cache:       s.cache,
		Clock:       s.clock,
		Pods:        factory.Core().V1().Pods().Informer().GetIndexer(),
		Cards:       berth.cards.GetStore(),
		WorkingSets: berth.workingSets.Informer().GetStore(),
	})
	s.sizer = sizer
	return err
}

// recommendBudget reads s.sizer at each call, because the resize controller is created before it.
func (s *sharedState) recommendBudget(pod *corev1.Pod, containerName string, budget request.Budget, current size.Bytes) size.Bytes {
	return s.sizer.RecommendBudget(pod, containerName, budget, current)
}

// setWorkingSet updates a recommendation, and requeues the running and pending pods whose budget it may change.
func (s *sharedState) setWorkingSet(workingSet *v1alpha1.WorkingSet) {
	hasChanged := s.cache.SetWorkingSet(workingSet)
	// The budget of a running pod depends on more of the status than the cache stores.
	for _, pod := range s.sizer.ListTenants(workingSet) {
		if s.cache.IsRightSized(pod) {
			s.resizes.Enqueue(pod)
		}
	}
	if !hasChanged {
		return
	}
	var affectedPods []*corev1.Pod
	for _, pod := range s.requeuer.ListPendingPods() {
		isMember := pod.Namespace == workingSet.Namespace &&
			workload.GetWorkingSetName(pod, workingSet.Spec.Container) == workingSet.Name
		if isMember && s.cache.IsRightSized(pod) {
			affectedPods = append(affectedPods, pod)
		}
	}
	s.requeuer.Activate(affectedPods...)
}

// removeWorkingSet treats a deleted WorkingSet as one that has no recommendation.
func (s *sharedState) removeWorkingSet(workingSet *v1alpha1.WorkingSet) {
	s.setWorkingSet(&v1alpha1.WorkingSet{ObjectMeta: workingSet.ObjectMeta, Spec: workingSet.Spec})
}

// setNamespace requeues the running and pending pods of a namespace whose right-sizing label has changed.
func (s *sharedState) setNamespace(namespace *corev1.Namespace) {
	hasChanged := s.cache.SetNamespace(namespace)
	if !hasChanged {
		return
	}
	var pendingPods []*corev1.Pod
	for _, pod := range s.requeuer.ListPendingPods() {
		if pod.Namespace == namespace.Name {
			pendingPods = append(pendingPods, pod)
		}
	}
	s.requeuer.Activate(pendingPods...)

	// The scheduler's pod informer has no index by namespace.
	pods, _ := s.pods.List(labels.Everything()) // A lister returns no error.
	for _, pod := range pods {
		if pod.Namespace == namespace.Name && pod.Annotations[v1alpha1.AnnotationGrant] != "" {
			s.resizes.Enqueue(pod)
		}
	}
}

// removeNamespace treats a deleted namespace as one that has no label.
func (s *sharedState) removeNamespace(namespace *corev1.Namespace) {
	s.setNamespace(&corev1.Namespace{Name: namespace.Name})
}
