package preemption

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

const (
	// groupEvictionTimeout limits the time for which a group waits for its evictions before it searches again.
	groupEvictionTimeout = time.Minute
	// informerPollInterval is the interval at which the pod informer is checked for the evictions.
	informerPollInterval = 20 * time.Millisecond
)

// startGroupEviction evicts the victims of plan in the background. Until the informer shows all of them terminating,
// p.evictingGroups contains groupKey.
func (p *Preemptor) startGroupEviction(ctx context.Context, groupKey string, plan *groupPlan) {
	p.evictingGroups.Store(groupKey, nil)
	// The context of the scheduling cycle ends before the evictions do.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), groupEvictionTimeout)
	go func() {
		defer cancel()
		defer p.evictingGroups.Delete(groupKey)
		if err := p.evictForGroup(ctx, plan); err != nil {
			// The framework retries the group after its backoff.
			klog.FromContext(ctx).Error(err, "Preemption for pod group failed", "podGroup", groupKey)
		}
	}()
}

// evictForGroup makes the nominations of plan visible to the default scheduler, and then evicts its victims.
func (p *Preemptor) evictForGroup(ctx context.Context, plan *groupPlan) error {
	var members []*corev1.Pod
	nodeNames := sets.New[string]()
	for _, assignment := range plan.assignments {
		members = append(members, assignment.GetPod())
		nodeNames.Insert(assignment.GetNodeName())
	}
	if err := p.publishNominations(ctx, members, sets.List(nodeNames)...); err != nil {
		return err
	}
	for _, pod := range members {
		if p.options.Cache.Allocation(pod.UID) == nil {
			return fmt.Errorf("pod %s/%s was deleted or lost its nomination before any eviction", pod.Namespace, pod.Name)
		}
	}

	errs := make([]error, len(plan.victims))
	p.options.Handle.Parallelizer().Until(ctx, len(plan.victims), func(index int) {
		errs[index] = p.options.Evict(ctx, members[0], plan.victims[index])
	}, p.options.PluginName)
	if err := errors.Join(errs...); err != nil {
		return err
	}
	err := wait.PollUntilContextCancel(ctx, informerPollInterval, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(plan.victims, p.isBoundAndNotTerminating), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the informer to show the evictions: %w", err)
	}
	return nil
}

// isBoundAndNotTerminating reads the informer. A victim whose bind was canceled is not deleted, and stays unbound.
func (p *Preemptor) isBoundAndNotTerminating(pod *corev1.Pod) bool {
	current := p.options.Cache.GetPod(pod.Namespace, pod.Name, pod.UID)
	return current != nil && current.Spec.NodeName != "" && current.DeletionTimestamp == nil
}
