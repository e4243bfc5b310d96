package resize

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduling/pdb"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/resize"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// preemptionOutcome is the result of Controller.preempt.
type preemptionOutcome struct {
	// plan is set if VRAM has been reserved against victims.
	plan *resize.Plan
	// denialReason explains why victims that would be enough are not evicted.
	denialReason string
}

// preempt evicts the tenants that prevent a growth, if the pod may preempt them. preview is the plan without them.
func (c *Controller) preempt(
	ctx context.Context, tracked *podState, request *cache.ResizeRequest, record grant.Record, preview resize.Plan,
) (preemptionOutcome, error) {
	pod := request.Pod
	shortage := preview.Shortage
	if shortage == nil || !preemption.CanPreempt(pod) || !shortage.HasPotentialVictims() {
		return preemptionOutcome{}, nil
	}
	checker := c.options.PDBs.NewChecker()
	if len(c.findVictims(shortage, checker)) == 0 {
		if checker.HasDenied {
			return preemptionOutcome{denialReason: "a PodDisruptionBudget protects the pods that could be preempted"}, nil
		}
		return preemptionOutcome{}, nil
	}

	// Victims would be evicted unnecessarily if the API server then rejected the grant.
	err := c.patchPod(ctx, &podWrite{
		pod:      pod,
		record:   new(resize.BuildNextRecord(record, record.Grants)),
		status:   *preview.Status,
		isDryRun: true,
	})
	if isRejection(err) {
		return preemptionOutcome{denialReason: "no pod is preempted, because " + describeRejection(err)}, nil
	}
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		// The concurrent write triggers another reconcile.
		return preemptionOutcome{}, nil
	}
	if err != nil {
		return preemptionOutcome{}, err
	}

	var outcome preemptionOutcome
	victims := c.options.PDBs.SelectVictims(func(checker *pdb.Checker) []*corev1.Pod {
		var victims []*corev1.Pod
		victims, outcome.plan = c.reserveAgainstVictims(request, checker)
		return victims
	})
	return outcome, c.evictVictims(ctx, tracked, pod, victims)
}

// reserveAgainstVictims selects victims from the current state, and reserves the VRAM that they will free. It returns
// no victims unless the growth that they were selected for is reserved.
func (c *Controller) reserveAgainstVictims(request *cache.ResizeRequest, checker *pdb.Checker) ([]*corev1.Pod, *resize.Plan) {
	preview, _ := c.options.Cache.PreviewResize(request)
	if preview.Shortage == nil {
		return nil, nil
	}
	victims := c.findVictims(preview.Shortage, checker)
	if len(victims) == 0 {
		return nil, nil
	}
	withVictims := *request
	withVictims.Victims = slices.Concat(request.Victims, listUIDs(victims))
	plan, isCurrent := c.options.Cache.ReserveResize(&withVictims)
	if !isCurrent || !plan.IsAwaitingCapacity(preview.Shortage.Container) {
		// Another pod has taken or freed VRAM since the preview.
		return nil, nil
	}
	return victims, &plan
}

// findVictims returns the pods whose eviction ends shortage within the PDBs, or nil.
func (c *Controller) findVictims(shortage *resize.Shortage, checker *pdb.Checker) []*corev1.Pod {
	victims := shortage.FindVictims(func(allocations []*state.PodAllocation) bool {
		pods := c.listPods(allocations)
		// The pods of a group may have to be preempted together, which only a scheduling cycle can do.
		hasGroupMember := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.SchedulingGroup != nil })
		return !hasGroupMember && checker.AllowsEviction(pods)
	})
	return c.listPods(victims)
}

// evictVictims evicts victims in order, and stops at the first error.
func (c *Controller) evictVictims(ctx context.Context, tracked *podState, pod *corev1.Pod, victims []*corev1.Pod) error {
	if len(victims) == 0 {
		return nil
	}
	c.options.Metrics.Preemptions.WithLabelValues().Inc()
	c.options.Metrics.PreemptionVictims.WithLabelValues().Add(float64(len(victims)))
	klog.FromContext(ctx).V(2).Info("Preempting pods for a resize",
		"pod", klog.KObj(pod), "node", pod.Spec.NodeName, "victims", klog.KObjSlice(victims))
	for _, victim := range victims {
		err := c.sendRequest(ctx, func(ctx context.Context) error { return c.options.Evict(ctx, pod, victim) })
		if err != nil {
			return err
		}
		tracked.victims = append(tracked.victims, victim)
	}
	return nil
}

// listUnobservedVictims returns the evicted pods that the informer still shows as running, and forgets the others.
func (c *Controller) listUnobservedVictims(tracked *podState) []types.UID {
	tracked.victims = slices.DeleteFunc(tracked.victims, func(victim *corev1.Pod) bool {
		current := c.options.Cache.GetPod(victim.Namespace, victim.Name, victim.UID)
		return current == nil || current.DeletionTimestamp != nil
	})
	return listUIDs(tracked.victims)
}

// listPods returns those pods of allocations that still exist.
func (c *Controller) listPods(allocations []*state.PodAllocation) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, allocation := range allocations {
		if pod := c.options.Cache.GetAllocatedPod(allocation); pod != nil {
			pods = append(pods, pod)
		}
	}
	return pods
}

func listUIDs(pods []*corev1.Pod) []types.UID {
	uids := make([]types.UID, len(pods))
	for index, pod := range pods {
		uids[index] = pod.UID
	}
	return uids
}
