package plugin

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
)

var errGangSchedulingDisabled = errors.New("the pod has spec.schedulingGroup, but berth-scheduler's feature gate " +
	"GenericWorkload is off, so its group could start in part; berth-scheduler turns the gate on within a minute if the API " +
	"server serves PodGroups in scheduling.k8s.io/v1beta1")

// PreFilter parses the pod's request, restricts the search to a shortlist of the lowest-cost nodes, and takes the
// snapshot that Filter and Score read. If the shortlist has no feasible node, PreFilter is called again with the same
// cycleState.
func (p *Plugin) PreFilter(
	_ context.Context, cycleState fwk.CycleState, pod *corev1.Pod, nodeInfos []fwk.NodeInfo,
) (*fwk.PreFilterResult, *fwk.Status) {
	cycle := cache.ReadCycle(cycleState)
	if cycle == nil {
		podRequest, err := parseRequest(pod)
		if err != nil {
			cache.WriteCycle(cycleState, &cache.Cycle{IsInvalid: true})
			return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, err.Error())
		}
		shortlistSize, ranking := p.planShortlist(pod, nodeInfos)
		cycle = p.cache.NewCycle(pod, podRequest, shortlistSize)
		cycle.SetRanking(ranking)
		cycle.SetRemovedPods(p.preemptor.RemovedPods())
		cache.WriteCycle(cycleState, cycle)
	}

	scope, nodeNames := p.cache.BeginPass(cycle, pod)
	switch scope {
	case cache.FilterShortlist:
		return &fwk.PreFilterResult{NodeNames: sets.New(nodeNames...)}, nil
	case cache.SkipFilter:
		return nil, fwk.NewStatus(fwk.Skip)
	case cache.RejectAllNodes:
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, explain.ReasonNoCardInCluster)
	case cache.FilterAllNodes:
		return nil, nil
	default:
		return nil, fwk.AsStatus(fmt.Errorf("unknown filter scope %d", scope))
	}
}

// parseRequest returns the request of pod, or an error if no node could ever accept the pod as it is written.
func parseRequest(pod *corev1.Pod) (*request.Request, error) {
	if pod.Spec.SchedulingGroup != nil && !utilfeature.DefaultFeatureGate.Enabled(features.GenericWorkload) {
		return nil, errGangSchedulingDisabled
	}
	podRequest, err := request.ParseOrEmpty(pod)
	if err != nil {
		return nil, fmt.Errorf("invalid GPU request: %w", err)
	}
	return podRequest, nil
}

// widenShortlist prepares another call of PreFilter, and reports whether any node has not been filtered yet.
func widenShortlist(cycleState fwk.CycleState) bool {
	cycle := cache.ReadCycle(cycleState)
	if cycle == nil {
		return false
	}
	return cycle.WidenShortlist()
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (p *Plugin) PreFilterExtensions() fwk.PreFilterExtensions {
	return p
}

// RemovePod frees the grants of a victim for the rest of a dry run.
func (*Plugin) RemovePod(
	_ context.Context, cycleState fwk.CycleState, _ *corev1.Pod, podInfo fwk.PodInfo, _ fwk.NodeInfo,
) *fwk.Status {
	if cycle := cache.ReadCycle(cycleState); cycle != nil {
		cycle.Removals.AddVictim(podInfo.GetPod().UID)
	}
	return nil
}

// AddPod reverses RemovePod. The framework also calls it for nominated pods. Those need no action, because the
// snapshot already contains their nominations, on the cards that they will be granted.
func (*Plugin) AddPod(
	_ context.Context, cycleState fwk.CycleState, _ *corev1.Pod, podInfo fwk.PodInfo, _ fwk.NodeInfo,
) *fwk.Status {
	if cycle := cache.ReadCycle(cycleState); cycle != nil {
		cycle.Removals.Victims.Delete(podInfo.GetPod().UID)
	}
	return nil
}
