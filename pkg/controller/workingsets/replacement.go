package workingsets

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/recommender"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// +kubebuilder:rbac:groups=berth.sh,resources=gpurepacks,verbs=create

const (
	// replacementRetryDelay is how long after its creation a GPURepack that replaced no pod is created again.
	replacementRetryDelay = 3 * time.Minute
	// startupTimeout is how long a new replica that is not measured yet delays further replacements.
	startupTimeout = 10 * time.Minute
	// terminationTimeout is how long after its deletionTimestamp a replica delays further replacements.
	terminationTimeout = time.Minute
)

// replaceOutgrownPods requests the replacement of outgrown pods, which need more VRAM than their right-sized grants and
// cannot grow in place.
//
// The request is a GPURepack, so a pod is evicted only once the scheduler has reserved capacity for its replacement. A
// pod that is down is replaced immediately, and running pods are replaced one at a time.
//
// Each call makes at most one write. isOutgrown means that an outgrown pod was found, so the caller must call again
// later.
func (r *Reconciler) replaceOutgrownPods(
	ctx context.Context, workingSet *v1alpha1.WorkingSet, observations []containerObservation,
) (isOutgrown bool, err error) {
	var candidates []*v1alpha1.GPURepack
	isReplacing := false
	for index := range observations {
		observation := &observations[index]
		desired := buildGrowthRepack(workingSet, observation)
		existing, err := r.findRepack(ctx, getRepackName(observation))
		if err != nil {
			return false, err
		}
		isOutgrown = isOutgrown || desired != nil
		switch {
		case existing != nil && isObsolete(existing, desired, r.clock.Now()):
			return isOutgrown, r.deleteRepack(ctx, existing)
		case existing != nil:
			isReplacing = isReplacing || !existing.Status.Phase.IsTerminal()
		case desired != nil && observation.isDown():
			return true, r.createRepack(ctx, desired)
		case desired != nil:
			candidates = append(candidates, desired)
		}
	}
	if isReplacing || len(candidates) == 0 {
		return isOutgrown, nil
	}

	return true, r.replaceRunningPod(ctx, workingSet, observations, candidates[0])
}

// replaceRunningPod creates repack, unless a replica is terminating, starting or unbound. Such a replica may belong to
// an earlier replacement that is not running yet, as when its larger grant fits no card.
func (r *Reconciler) replaceRunningPod(
	ctx context.Context, workingSet *v1alpha1.WorkingSet, observations []containerObservation, repack *v1alpha1.GPURepack,
) error {
	if hasReplicaInTransition(observations, r.clock.Now()) {
		return nil
	}
	hasUnbound, err := r.hasUnboundReplica(ctx, workingSet)
	if err != nil || hasUnbound {
		return err
	}
	return r.createRepack(ctx, repack)
}

func getRepackName(observation *containerObservation) string {
	return "right-size-" + string(observation.pod.UID) + "-" + observation.container.Name
}

// buildGrowthRepack returns the GPURepack that replaces the pod of observation. It returns nil unless the container has
// outgrown a right-sized grant that cannot grow in place, and a replacement would get a larger one.
func buildGrowthRepack(workingSet *v1alpha1.WorkingSet, observation *containerObservation) *v1alpha1.GPURepack {
	// A burstable container is never replaced, because its limit does not depend on right-sizing.
	if observation.container.HasResizeAnnotation || observation.isBurstable {
		return nil
	}
	status := &workingSet.Status
	isCurrentRevision := observation.container.Fingerprint == status.History.Program
	// After a crash of another revision, the scheduler grants only free VRAM, and so reports no blocked resize.
	mayNeedReplacement := observation.isResizeBlocked || (observation.isDown() && !isCurrentRevision)
	if !mayNeedReplacement {
		return nil
	}
	targetBudget := observation.Limit
	if status.Recommended != nil && isCurrentRevision {
		targetBudget = min(targetBudget, size.FromQuantity(status.Recommended))
	}
	if !observation.HasOutgrownBudget() || targetBudget <= observation.Budget {
		return nil
	}
	pod := observation.pod
	owner := workload.GetController(pod)
	if owner == nil || pod.DeletionTimestamp != nil || state.IsFinished(pod) {
		return nil
	}
	// A Job's pod that still runs would lose its work.
	if workload.IsJobPod(pod) && !observation.isDown() {
		return nil
	}

	neededBudget := max(workload.ComputeLastKnownNeed(status), observation.Peak, observation.Budget+recommender.MinGrowth)
	reference := v1alpha1.NewPodReference(pod)
	return &v1alpha1.GPURepack{
		Name: getRepackName(observation),
		Spec: v1alpha1.GPURepackSpec{
			Pod:      reference,
			NodeName: pod.Spec.NodeName,
			Restart:  []v1alpha1.PodReference{reference},
			Growth: &v1alpha1.BudgetGrowth{
				Container:     observation.container.Name,
				MinVRAM:       min(targetBudget, neededBudget).Quantity(),
				VRAM:          targetBudget.Quantity(),
				ControllerUID: owner.UID,
			},
		},
	}
}

// isObsolete reports whether existing must be deleted, so that desired, which may be nil, can replace it. A GPURepack
// that has ended is retried after replacementRetryDelay. One whose capacity is reserved is never obsolete. Any other is
// obsolete if it is no longer needed, or requests other budgets than desired.
func isObsolete(existing, desired *v1alpha1.GPURepack, now time.Time) bool {
	if existing.Status.Phase.IsTerminal() {
		return desired != nil && now.Sub(existing.CreationTimestamp.Time) > replacementRetryDelay
	}
	if existing.Status.Phase == v1alpha1.RepackHeld {
		return false
	}
	growth := existing.Spec.Growth
	if desired == nil || growth == nil {
		return true
	}
	return !growth.MinVRAM.Equal(desired.Spec.Growth.MinVRAM) || !growth.VRAM.Equal(desired.Spec.Growth.VRAM)
}

// hasReplicaInTransition reports whether a bound replica is terminating or starting, and has not exceeded its timeout.
func hasReplicaInTransition(observations []containerObservation, now time.Time) bool {
	for index := range observations {
		pod := observations[index].pod
		if pod.DeletionTimestamp != nil {
			if now.Sub(pod.DeletionTimestamp.Time) < terminationTimeout {
				return true
			}
			continue
		}
		isStarting := !observations[index].isMeasured && !state.IsFinished(pod)
		if isStarting && now.Sub(pod.CreationTimestamp.Time) < startupTimeout {
			return true
		}
	}
	return false
}

// hasUnboundReplica reports whether the workload has an active pod without a node. It queries the API server, because
// the cache contains only bound pods.
func (r *Reconciler) hasUnboundReplica(ctx context.Context, workingSet *v1alpha1.WorkingSet) (bool, error) {
	var unboundPods corev1.PodList
	if err := r.apiReader.List(ctx, &unboundPods, client.InNamespace(workingSet.Namespace), kube.MatchNodeName("")); err != nil {
		return false, fmt.Errorf("listing unbound pods: %w", err)
	}
	for index := range unboundPods.Items {
		pod := &unboundPods.Items[index]
		isActive := pod.DeletionTimestamp == nil && !state.IsFinished(pod)
		if isActive && workload.GetWorkingSetName(pod, workingSet.Spec.Container) == workingSet.Name {
			return true, nil
		}
	}
	return false, nil
}

// findRepack returns the named GPURepack, or nil if it does not exist.
func (r *Reconciler) findRepack(ctx context.Context, name string) (*v1alpha1.GPURepack, error) {
	repack := &v1alpha1.GPURepack{}
	err := r.client.Get(ctx, client.ObjectKey{Name: name}, repack)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("getting GPURepack %q: %w", name, err)
	}
	return repack, nil
}

func (r *Reconciler) createRepack(ctx context.Context, repack *v1alpha1.GPURepack) error {
	if err := r.client.Create(ctx, repack); err != nil {
		return client.IgnoreAlreadyExists(fmt.Errorf("creating GPURepack %q: %w", repack.Name, err))
	}
	log.FromContext(ctx).V(2).Info("Requested the replacement of an outgrown pod", "repack", repack.Name, "pod", repack.Spec.Pod)
	return nil
}

// deleteRepack deletes repack. It returns a Conflict if repack has changed since it was read, as when the scheduler has
// just reserved its capacity.
func (r *Reconciler) deleteRepack(ctx context.Context, repack *v1alpha1.GPURepack) error {
	err := r.client.Delete(ctx, repack, client.Preconditions{ResourceVersion: &repack.ResourceVersion})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting GPURepack %q: %w", repack.Name, err)
	}
	return nil
}
