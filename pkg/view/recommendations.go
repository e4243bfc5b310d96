package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/recommender"
)

// limitTolerancePercent is how far a limit may differ from the recommendation before a change is suggested.
const limitTolerancePercent = 5

// RecommendationQuery selects WorkingSets. The zero value selects all.
type RecommendationQuery struct {
	// Namespace is empty for all namespaces.
	Namespace string
	// Names are workload names, each as NAME or KIND/NAME. If it is empty, every workload matches.
	Names []string
	// PodSelector must match a current pod of the workload. If it is nil, every workload matches.
	PodSelector labels.Selector
}

// Recommendation is the recommended budget for one container of a workload.
type Recommendation struct {
	WorkingSet *v1alpha1.WorkingSet
	// Owner is the workload whose pods the WorkingSet measures.
	Owner v1alpha1.WorkloadReference
	// Workload is the kind and name of Owner as kubectl writes them: deployment/llm.
	Workload string
	// Reason and Message say what the recommendation is based on, or why there is none.
	Reason  string
	Message string
	// RecommendedVRAM is 0 if there is no recommendation.
	RecommendedVRAM size.Bytes
	// RecommendedMin is 0 unless the container should be burstable.
	RecommendedMin size.Bytes
	// ReclaimableVRAM is what the running replicas are granted above the recommendation.
	ReclaimableVRAM size.Bytes
	// WholeCardVRAM is what the running replicas are granted as whole cards.
	WholeCardVRAM size.Bytes
	// MaxGrantedVRAM is the largest grant of one running replica.
	MaxGrantedVRAM size.Bytes
	// CardCount is the number of cards that the newest pod requests, or 0 if the workload has no pod.
	CardCount int
	// ShouldChangeLimit is set if the container's limits should be replaced with RecommendedVRAM and RecommendedMin.
	ShouldChangeLimit bool
	// EndsBursting is set if the container is burstable, and RecommendedMin equals RecommendedVRAM.
	EndsBursting bool
	// HasEnoughSamples is set if the history has samples on RequiredSampleDays days.
	HasEnoughSamples bool
	// PeakWatts is the highest power usage of a replica above idle, and RecommendedWatts is the berth.sh/watts for it. Both
	// are 0 if it is unknown. The declared value is in the WorkingSet's status.
	PeakWatts        int32
	RecommendedWatts int32
	// ShouldChangeWatts is set if the container's berth.sh/watts should be replaced with RecommendedWatts.
	ShouldChangeWatts bool
}

// RequiredSampleDays is the number of days with samples from which a recommendation may end bursting.
const RequiredSampleDays = recommender.TypicalUsageDays

// ReadRecommendations returns a recommendation for each selected WorkingSet.
func (r *Reader) ReadRecommendations(ctx context.Context, query RecommendationQuery) ([]Recommendation, error) {
	var workingSets []v1alpha1.WorkingSet
	var pods []corev1.Pod
	var workingSetsErr, podsErr error
	var group sync.WaitGroup
	group.Go(func() { workingSets, workingSetsErr = r.listWorkingSets(ctx, query.Namespace) })
	group.Go(func() { pods, podsErr = r.listPodsInNamespace(ctx, query.Namespace) })
	group.Wait()
	if err := cmp.Or(workingSetsErr, podsErr); err != nil {
		return nil, err
	}
	for _, name := range query.Names {
		if !slices.ContainsFunc(workingSets, func(set v1alpha1.WorkingSet) bool { return matchesWorkloadName(&set, name) }) {
			return nil, fmt.Errorf("workload %q has no WorkingSet; one is created after the workload has used a card", name)
		}
	}
	podsByWorkingSet := groupPodsByWorkingSet(pods)

	var recommendations []Recommendation
	for index := range workingSets {
		set := &workingSets[index]
		workloadPods := podsByWorkingSet[types.NamespacedName{Namespace: set.Namespace, Name: set.Name}]
		if query.matchesNames(set) && query.matchesPods(workloadPods) {
			recommendations = append(recommendations, newRecommendation(set, workloadPods))
		}
	}
	return recommendations, nil
}

// GetRecommendedVRAM returns the recommendation of the named WorkingSet, or 0 if it does not exist or has none.
func (r *Reader) GetRecommendedVRAM(ctx context.Context, namespace, name string) (size.Bytes, error) {
	set, err := r.clients.Berth.BerthV1alpha1().WorkingSets(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return 0, nil
	}
	if err != nil {
		return 0, fmt.Errorf("getting WorkingSet %s/%s: %w", namespace, name, err)
	}
	return size.FromQuantity(set.Status.Recommended), nil
}

// HasPodSelector reports whether the query filters by pod labels.
func (q RecommendationQuery) HasPodSelector() bool {
	return q.PodSelector != nil && !q.PodSelector.Empty()
}

func (q RecommendationQuery) matchesNames(set *v1alpha1.WorkingSet) bool {
	if len(q.Names) == 0 {
		return true
	}
	return slices.ContainsFunc(q.Names, func(name string) bool { return matchesWorkloadName(set, name) })
}

func (q RecommendationQuery) matchesPods(pods []*corev1.Pod) bool {
	if !q.HasPodSelector() {
		return true
	}
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return q.PodSelector.Matches(labels.Set(pod.Labels)) })
}

// matchesWorkloadName reports whether name, as NAME or KIND/NAME, refers to the workload of a WorkingSet. A manually
// created Job also matches the name of its CronJob.
func matchesWorkloadName(set *v1alpha1.WorkingSet, name string) bool {
	return matchesReference(set.Spec.Workload, name) || matchesReference(resolveOwner(set), name)
}

func matchesReference(reference v1alpha1.WorkloadReference, name string) bool {
	kind, workloadName, hasKind := strings.Cut(strings.ToLower(name), "/")
	if !hasKind {
		return name == reference.Name
	}
	return normalizeKind(kind)+"/"+workloadName == formatWorkload(reference)
}

// normalizeKind converts kubectl's short and plural names of a kind to the singular.
func normalizeKind(kind string) string {
	switch kind {
	case "deploy":
		return "deployment"
	case "sts":
		return "statefulset"
	case "ds":
		return "daemonset"
	case "cj":
		return "cronjob"
	case "po":
		return "pod"
	default:
		return strings.TrimSuffix(kind, "s")
	}
}

// resolveOwner returns the workload whose pods set measures. That is spec.workload, except for a Job that was created
// with `kubectl create job --from`: it has its own WorkingSet, whose spec.workload is the CronJob.
func resolveOwner(set *v1alpha1.WorkingSet) v1alpha1.WorkloadReference {
	owner := set.Spec.Workload
	// The name of a WorkingSet is KIND.NAME.CONTAINER. A Job's name is too short for that to be truncated.
	if jobAndContainer, isJob := strings.CutPrefix(set.Name, "job."); isJob && owner.Kind == "CronJob" {
		owner.Kind = "Job"
		owner.Name = strings.TrimSuffix(jobAndContainer, "."+set.Spec.Container)
	}
	return owner
}

func formatWorkload(reference v1alpha1.WorkloadReference) string {
	return strings.ToLower(reference.Kind) + "/" + reference.Name
}

// groupPodsByWorkingSet lists each pod under the WorkingSet of each of its containers.
func groupPodsByWorkingSet(pods []corev1.Pod) map[types.NamespacedName][]*corev1.Pod {
	podsByWorkingSet := map[types.NamespacedName][]*corev1.Pod{}
	for index := range pods {
		pod := &pods[index]
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			key := types.NamespacedName{Namespace: pod.Namespace, Name: workload.GetWorkingSetName(pod, container.Name)}
			podsByWorkingSet[key] = append(podsByWorkingSet[key], pod)
		}
	}
	return podsByWorkingSet
}

func newRecommendation(set *v1alpha1.WorkingSet, pods []*corev1.Pod) Recommendation {
	replicas := recommender.SummarizeReplicas(set, pods)
	owner := resolveOwner(set)
	watts := recommender.RecommendWatts(&set.Status)
	recommendation := Recommendation{
		WorkingSet:        set,
		Owner:             owner,
		Workload:          formatWorkload(owner),
		RecommendedVRAM:   size.FromQuantity(set.Status.Recommended),
		RecommendedMin:    size.FromQuantity(set.Status.RecommendedMin),
		ReclaimableVRAM:   replicas.Reclaimable,
		WholeCardVRAM:     replicas.WholeCardVRAM,
		MaxGrantedVRAM:    replicas.MaxGrantedVRAM,
		CardCount:         replicas.CardCount,
		ShouldChangeLimit: shouldChangeLimit(&set.Status, replicas),
		EndsBursting:      isBurstingEnded(&set.Status),
		HasEnoughSamples:  recommender.HasEnoughSamples(&set.Status.History),
		PeakWatts:         watts.Peak,
		RecommendedWatts:  watts.Recommended,
		ShouldChangeWatts: watts.ShouldChange,
	}
	if condition := meta.FindStatusCondition(set.Status.Conditions, v1alpha1.ConditionAdvised); condition != nil {
		recommendation.Reason = condition.Reason
		recommendation.Message = condition.Message
	}
	return recommendation
}

// isBurstingEnded reports whether the recommendation in status would give a burstable container a fixed budget.
func isBurstingEnded(status *v1alpha1.WorkingSetStatus) bool {
	isBurstable := status.Min != nil && size.FromQuantity(status.Min) < size.FromQuantity(status.Limit)
	return isBurstable && status.RecommendedMin != nil && size.FromQuantity(status.RecommendedMin) >= size.FromQuantity(status.Recommended)
}

// shouldChangeLimit reports whether the container's limit should be replaced with the recommendation. That is so if the
// two differ by more than limitTolerancePercent, if the peak usage exceeds the limit, or if the minimum should change.
func shouldChangeLimit(status *v1alpha1.WorkingSetStatus, replicas recommender.Replicas) bool {
	recommended := size.FromQuantity(status.Recommended)
	needsWholeCards := replicas.WholeCardVRAM > 0 && replicas.Reclaimable == 0
	// One VRAM limit cannot replace a request for several MIG instances.
	if recommended == 0 || needsWholeCards || replicas.InstanceCount > 1 {
		return false
	}
	if isBurstingEnded(status) && !recommender.HasEnoughSamples(&status.History) {
		return false
	}
	limit := size.FromQuantity(status.Limit)
	isPeakAboveLimit := size.FromQuantity(&status.Peak) > limit
	shouldChangeMin := status.RecommendedMin != nil &&
		exceedsLimitTolerance(size.FromQuantity(status.Min), size.FromQuantity(status.RecommendedMin))
	return exceedsLimitTolerance(limit, recommended) || isPeakAboveLimit || shouldChangeMin
}

func exceedsLimitTolerance(declared, recommended size.Bytes) bool {
	difference := max(declared-recommended, recommended-declared)
	return difference*100 > declared*limitTolerancePercent
}
