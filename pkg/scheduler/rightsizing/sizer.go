// Package rightsizing connects the recommender to the resize controller. It collects what the scheduler's informers
// know about a running container, and recommender.DecideBudget chooses the budget.
package rightsizing

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/recommender"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduler/controllers/controllerutil"
	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	"github.com/berth-sh/berth/pkg/scheduling/resize"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// workingSetIndex is the name of the pod index whose keys are the namespaces and names of WorkingSets.
const workingSetIndex = "berth.sh/working-set"

// Options contains the dependencies of a Sizer.
type Options struct {
	Cache *cache.Cache
	Clock clock.PassiveClock
	// Pods is the store of the pod informer, to which hooks.TrimBoundPods applies.
	Pods        toolscache.Indexer
	Cards       toolscache.Store
	WorkingSets toolscache.Store
}

// Sizer chooses the budgets of running, right-sized pods. It is safe for concurrent use.
type Sizer struct {
	options Options
}

// New adds an index to options.Pods, and returns a Sizer.
func New(options Options) (*Sizer, error) {
	if err := options.Pods.AddIndexers(toolscache.Indexers{workingSetIndex: indexByWorkingSet}); err != nil {
		return nil, fmt.Errorf("indexing pods by WorkingSet: %w", err)
	}
	return &Sizer{options: options}, nil
}

// indexByWorkingSet returns a key for each container of a bound pod that can be right-sized.
func indexByWorkingSet(object any) ([]string, error) {
	pod := object.(*corev1.Pod)
	if pod.Annotations[v1alpha1.AnnotationGrant] == "" || workload.GetController(pod) == nil {
		return nil, nil
	}
	var keys []string
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if hooks.GetFingerprint(pod, container.Name) != "" {
			keys = append(keys, getWorkingSetKey(pod, container.Name))
		}
	}
	return keys, nil
}

func getWorkingSetKey(pod *corev1.Pod, containerName string) string {
	return toolscache.NewObjectName(pod.Namespace, workload.GetWorkingSetName(pod, containerName)).String()
}

// ListTenants returns the bound pods whose budgets depend on workingSet if they are right-sized.
func (s *Sizer) ListTenants(workingSet *v1alpha1.WorkingSet) []*corev1.Pod {
	key := toolscache.MetaObjectToName(workingSet).String()
	objects, _ := s.options.Pods.ByIndex(workingSetIndex, key) // The only error is an unknown index.
	pods := make([]*corev1.Pod, len(objects))
	for index, object := range objects {
		pods[index] = object.(*corev1.Pod)
	}
	return pods
}

// RecommendBudget is a resize.RecommendFunc.
func (s *Sizer) RecommendBudget(pod *corev1.Pod, containerName string, budget request.Budget, current size.Bytes) size.Bytes {
	node := s.options.Cache.Node(pod.Spec.NodeName)
	grants := listGrants(node, pod, containerName)
	if len(grants) == 0 {
		return current
	}
	container := recommender.RunningContainer{
		Budget:       current,
		Declared:     budget.Declared,
		MaxAvailable: computeMaxAvailable(node, pod, grants),
		CardCount:    budget.CardCount,
		Usage:        s.readUsage(pod, grants),
		WorkingSet:   s.findWorkingSetStatus(pod, containerName),
		IsJob:        workload.IsJobPod(pod),
		CrashedAt:    workload.FindLastCrashTime(pod, containerName).Time,
	}
	return recommender.DecideBudget(container, s.options.Clock.Now())
}

// CanGrowInPlace reports whether a container of a tenant can get growth.MinVRAM on its present cards, now or once the
// pods that are exiting have exited. The result is also true while the cache is behind pod, so that no pod is evicted
// on outdated state.
func (s *Sizer) CanGrowInPlace(pod *corev1.Pod, growth *v1alpha1.BudgetGrowth) bool {
	record, recordErr := grant.ParseRecord(pod.UID, pod.Annotations)
	budget, budgetErr := request.ParseBudget(pod, growth.Container)
	if recordErr != nil || budgetErr != nil {
		return false
	}
	target := resize.Target{
		Container: growth.Container,
		VRAM:      size.FromQuantity(&growth.MinVRAM) / size.Bytes(budget.CardCount),
	}
	plan, isCurrent := s.options.Cache.PreviewResize(&cache.ResizeRequest{
		Pod:           pod,
		Revision:      record.Revision,
		Spec:          resize.Spec{Targets: []resize.Target{target}},
		GetCardStatus: s.getCardStatus,
	})
	return !isCurrent || plan.ReservedGrants != nil
}

// listGrants returns the grants of a container as node counts them, which includes a reserved growth.
func listGrants(node *state.NodeSnapshot, pod *corev1.Pod, containerName string) []grant.Grant {
	for _, allocation := range node.Allocations {
		if allocation.PodUID == pod.UID {
			return slices.DeleteFunc(slices.Clone(allocation.Grants), func(granted grant.Grant) bool {
				return granted.Container != containerName
			})
		}
	}
	return nil
}

// computeMaxAvailable returns the largest budget that fits every card of grants, which belong to pod.
func computeMaxAvailable(node *state.NodeSnapshot, pod *corev1.Pod, grants []grant.Grant) size.Bytes {
	maxAvailable := size.Max
	for _, granted := range grants {
		card := node.FindCard(granted.Card)
		if card == nil || !card.SupportsResize || granted.IsMIG() {
			return granted.VRAM
		}
		freeVRAM := card.FreeVRAM()
		for _, allocation := range card.Allocations {
			// What the pod uses above its budget is unavailable to other pods, but not to the pod itself.
			if allocation.PodUID == pod.UID {
				freeVRAM += max(0, allocation.ChargedVRAM()-allocation.VRAM)
			}
		}
		maxAvailable = min(maxAvailable, granted.VRAM+max(0, freeVRAM))
	}
	return maxAvailable
}

// readUsage returns the usage of the container that has grants, or nil unless all of its cards report it.
func (s *Sizer) readUsage(pod *corev1.Pod, grants []grant.Grant) *recommender.RecentUsage {
	recent := &recommender.RecentUsage{}
	for _, granted := range grants {
		status := s.getCardStatus(granted.Card)
		if status == nil {
			return nil
		}
		usage := recommender.FindUsage(status, pod.UID, granted.Container)
		if usage == nil {
			return nil
		}
		recent.Add(usage)
	}
	return recent
}

// findWorkingSetStatus returns the status of a container's WorkingSet, or nil unless it has the same fingerprint.
func (s *Sizer) findWorkingSetStatus(pod *corev1.Pod, containerName string) *v1alpha1.WorkingSetStatus {
	key := getWorkingSetKey(pod, containerName)
	workingSet := controllerutil.GetCachedObject[*v1alpha1.WorkingSet](s.options.WorkingSets, key)
	if workingSet == nil || workingSet.Status.History.Program != hooks.GetFingerprint(pod, containerName) {
		return nil
	}
	return &workingSet.Status
}

func (s *Sizer) getCardStatus(cardName string) *v1alpha1.GPUCardStatus {
	card := controllerutil.GetCachedObject[*v1alpha1.GPUCard](s.options.Cards, cardName)
	if card == nil {
		return nil
	}
	return &card.Status
}
