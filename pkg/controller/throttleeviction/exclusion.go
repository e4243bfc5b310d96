package throttleeviction

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/core/workload"
)

const (
	// exclusionTTL is how long an evicted workload is excluded from the card.
	exclusionTTL = 24 * time.Hour
	// maxExclusions is the maximum length of status.shed.
	maxExclusions = 64
)

// listActiveExclusions returns the exclusions of card that have neither expired nor been removed by spec.releasedAt.
func listActiveExclusions(card *v1alpha1.GPUCard, now time.Time) []v1alpha1.ExcludedWorkload {
	var active []v1alpha1.ExcludedWorkload
	for _, exclusion := range card.Status.Shed {
		isExpired := now.Sub(exclusion.At.Time) >= exclusionTTL
		isReleased := card.Spec.ReleasedAt != nil && exclusion.At.Before(card.Spec.ReleasedAt)
		if !isExpired && !isReleased {
			active = append(active, exclusion)
		}
	}
	return active
}

// evictAndExclude evicts pod and excludes its workload from card. If the eviction fails, the exclusions are left as
// they were.
func (r *Reconciler) evictAndExclude(ctx context.Context, card *v1alpha1.GPUCard, pod *corev1.Pod, message string) error {
	workloadKey := workload.GetKey(pod)
	oldExclusions := card.Status.Shed
	isExcluded := slices.ContainsFunc(oldExclusions, func(exclusion v1alpha1.ExcludedWorkload) bool {
		return exclusion.Workload == workloadKey
	})
	if isExcluded {
		return r.evictor.Evict(ctx, pod, eviction.ReasonClockThrottled, message)
	}

	// The exclusion must be stored before the replacement pod exists, so a dry run decides whether to store it.
	canEvict, err := r.evictor.CanEvict(ctx, pod, message)
	if !canEvict {
		return err
	}

	// The oldest exclusions are dropped if the list is full.
	droppedCount := max(0, len(oldExclusions)+1-maxExclusions)
	newExclusion := v1alpha1.ExcludedWorkload{Workload: workloadKey, At: metav1.NewTime(r.clock.Now())}
	newExclusions := append(slices.Clone(oldExclusions[droppedCount:]), newExclusion)
	if err := r.writeExclusions(ctx, card, newExclusions); err != nil {
		return err
	}
	if err := r.evictor.Evict(ctx, pod, eviction.ReasonClockThrottled, message); err != nil {
		rollbackErr := r.writeExclusions(ctx, card, oldExclusions)
		return errors.Join(err, rollbackErr)
	}
	log.FromContext(ctx).V(2).Info("Excluded workload from card", "workload", workloadKey, "card", card.Name)
	return nil
}

func (r *Reconciler) writeExclusions(
	ctx context.Context, card *v1alpha1.GPUCard, exclusions []v1alpha1.ExcludedWorkload,
) error {
	return r.writer.ApplyStatus(ctx, card.Name, v1alpha1.GPUCardStatus{Shed: exclusions})
}
