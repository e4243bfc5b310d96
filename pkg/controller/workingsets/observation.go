package workingsets

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/recommender"
)

const (
	// maxCrashAge is how long a crash is taken into account.
	maxCrashAge = 24 * time.Hour
	// faultDetectionDelay is how long after a crash the agent may still report a device fault that explains the crash.
	faultDetectionDelay = 8 * time.Second
	// postRecoveryWindow is how long after a card's recovery a crash is still attributed to the fault.
	postRecoveryWindow = time.Minute
)

// containerObservation is one replica of a WorkingSet's container, with the usage that its cards report.
type containerObservation struct {
	recommender.Observation
	pod       *corev1.Pod
	container podcache.Container
	// isMeasured means that at least one card reports current usage for the container.
	isMeasured bool
	// currentVRAM is the usage now. It is 0 for a container that has closed its cards.
	currentVRAM size.Bytes
	// hasCurrentCards means that the usage reports of all granted cards are up to date.
	hasCurrentCards bool
	isBurstable     bool
	// isResizeBlocked is podcache.Pod.IsResizeBlocked.
	isResizeBlocked bool
	// hasUnattributedCrash means that a crash is more recent than faultDetectionDelay. Crashed is false until then.
	hasUnattributedCrash bool
	// isCrashExcused means that other users of one of the container's cards had taken its memory when it crashed.
	isCrashExcused bool
}

// observeContainers returns the replicas of a WorkingSet's container, the newest pod first. Crashes up to excusedUntil
// are ignored.
func (r *Reconciler) observeContainers(
	ctx context.Context, name types.NamespacedName, excusedUntil, now time.Time,
) ([]containerObservation, error) {
	var observations []containerObservation
	for _, pod := range r.pods.ListInWorkingSet(name) {
		var cards v1alpha1.GPUCardList
		if err := r.client.List(ctx, &cards, kube.MatchNodeName(pod.Spec.NodeName), client.UnsafeDisableDeepCopy); err != nil {
			return nil, fmt.Errorf("listing the GPUCards of node %q: %w", pod.Spec.NodeName, err)
		}
		for _, container := range pod.Containers {
			if container.WorkingSetName == name.Name {
				observations = append(observations, observeContainer(pod, container, cards.Items, excusedUntil, now))
			}
		}
	}
	slices.SortFunc(observations, func(a, b containerObservation) int {
		return cmp.Or(b.pod.CreationTimestamp.Compare(a.pod.CreationTimestamp.Time), cmp.Compare(a.pod.UID, b.pod.UID))
	})
	return observations, nil
}

// observeContainer returns the budget, the usage and the last crash of one container of pod. nodeCards are the cards of
// the pod's node. A crash is ignored if it is older than maxCrashAge or not after excusedUntil, or if pod is
// terminating.
func observeContainer(
	pod *podcache.Pod, container podcache.Container, nodeCards []v1alpha1.GPUCard, excusedUntil, now time.Time,
) containerObservation {
	observation := containerObservation{
		pod:             pod.Pod,
		isResizeBlocked: pod.IsResizeBlocked,
		container:       container,
		PodUID:          pod.UID,
		Limit:           size.FromQuantity(&container.VRAMLimit),
		Succeeded:       pod.Status.Phase == corev1.PodSucceeded,
	}
	grantedCards := sets.New[string]()
	record, _ := grant.ParseRecord(pod.UID, pod.Annotations) // A missing or invalid record has no grants.
	for _, containerGrant := range record.Grants {
		if containerGrant.Container == container.Name {
			observation.Budget += max(containerGrant.TargetVRAM(), containerGrant.BurstLimit)
			observation.isBurstable = containerGrant.IsBurstable()
			grantedCards.Insert(containerGrant.Card)
		}
	}
	observation.CardCount = grantedCards.Len()
	// A limit that is not divisible by the number of cards is granted a few bytes short.
	if observation.Limit-observation.Budget < size.Mi {
		observation.Limit = min(observation.Limit, observation.Budget)
	}
	observation.addUsage(nodeCards, grantedCards)

	crashTime := container.LastCrashTime.Time
	if now.Sub(crashTime) < maxCrashAge && crashTime.After(excusedUntil) && pod.DeletionTimestamp == nil {
		observation.attributeCrash(nodeCards, grantedCards, now)
	}
	return observation
}

// addUsage sums the container's usage over nodeCards, including cards on which it has no grant.
func (o *containerObservation) addUsage(nodeCards []v1alpha1.GPUCard, grantedCards sets.Set[string]) {
	var highest recommender.RecentUsage
	currentCardCount := 0
	for index := range nodeCards {
		card := &nodeCards[index]
		if grantedCards.Has(card.Name) && recommender.HasCurrentUsage(&card.Status) {
			currentCardCount++
		}
		usage := recommender.FindUsage(&card.Status, o.pod.UID, o.container.Name)
		if usage == nil {
			continue
		}
		o.isMeasured = true
		o.HoldsVRAM = o.HoldsVRAM || !usage.VRAM.IsZero()
		o.currentVRAM += size.FromQuantity(&usage.VRAM) + size.FromQuantity(&usage.Spill)
		o.Peak += size.FromQuantity(&usage.Peak)
		o.PeakWatts += usage.PeakWatts
		o.BusyDuration = max(o.BusyDuration, time.Duration(usage.BusySeconds)*time.Second)
		highest.Add(usage)
	}
	o.hasCurrentCards = currentCardCount > 0 && currentCardCount == grantedCards.Len()
	o.Pressure = highest.Pressure
	// A budget is divided evenly among the cards, so the card with the highest peak decides.
	o.Peak = max(o.Peak, highest.Peak*size.Bytes(grantedCards.Len()))
}

// isServing reports whether currentVRAM shows how much a long-running container needs at this time of day.
func (o *containerObservation) isServing() bool {
	isRunning := o.pod.Status.Phase == corev1.PodRunning && o.pod.DeletionTimestamp == nil
	isFailing := o.isDown() || o.hasUnattributedCrash
	// The pod of a Job runs only while it has work, and an init container may have completed.
	isLongRunning := !workload.IsJobPod(o.pod) && (!o.container.IsInit || o.HoldsVRAM)
	return o.hasCurrentCards && isRunning && !isFailing && isLongRunning
}

// attributeCrash sets Crashed, unless a device fault or another pod explains the container's last crash, or a fault
// may still be reported. A device fault never changes a budget.
func (o *containerObservation) attributeCrash(nodeCards []v1alpha1.GPUCard, grantedCards sets.Set[string], now time.Time) {
	crashTime := o.container.LastCrashTime.Time
	for index := range nodeCards {
		card := &nodeCards[index]
		if !grantedCards.Has(card.Name) {
			continue
		}
		if isExplainedByFault(card, crashTime) {
			return
		}
		if recommender.IsOverusedByOthers(card, o.pod.UID) {
			o.isCrashExcused = true
			return
		}
	}
	o.hasUnattributedCrash = now.Sub(crashTime).Abs() < faultDetectionDelay
	o.Crashed = !o.hasUnattributedCrash
}

// isDown reports whether the container has crashed and holds no memory, so that a restart loses nothing.
func (o *containerObservation) isDown() bool {
	return o.Crashed && !o.HoldsVRAM
}

// isExplainedByFault reports whether a crash can be attributed to a fault of card.
func isExplainedByFault(card *v1alpha1.GPUCard, crashTime time.Time) bool {
	if !meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionHealthy) {
		return true
	}
	recovery := card.Status.Recovery
	if recovery == nil {
		return false
	}
	// There is no lower bound, since a crash before the latest fault may belong to an earlier one.
	return recovery.HealthySince == nil || crashTime.Before(recovery.HealthySince.Add(postRecoveryWindow))
}
