package preemption

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/scheduler/cache"
)

// dryRun runs every filter for a pod on a copy of a node, from which other pods can be removed and restored.
type dryRun struct {
	handle fwk.Handle
	cache  *cache.Cache
	pod    *corev1.Pod
	// cycleState and nodeInfo are copies that the dry run modifies.
	cycleState fwk.CycleState
	nodeInfo   fwk.NodeInfo
	// failure is the first error from removing or restoring a pod. It invalidates the dry run.
	failure *fwk.Status
}

// newDryRun returns a dry run that modifies cycleState and nodeInfo.
func (p *Preemptor) newDryRun(cycleState fwk.CycleState, pod *corev1.Pod, nodeInfo fwk.NodeInfo) *dryRun {
	return &dryRun{handle: p.options.Handle, cache: p.options.Cache, pod: pod, cycleState: cycleState, nodeInfo: nodeInfo}
}

// removePods removes those of podInfos that are on the node. The other pods of a group may be on other nodes.
func (d *dryRun) removePods(ctx context.Context, podInfos []fwk.PodInfo) {
	for _, podInfo := range podInfos {
		if !d.isOnNode(podInfo) {
			continue
		}
		err := d.nodeInfo.RemovePod(klog.FromContext(ctx), podInfo.GetPod())
		status := d.handle.RunPreFilterExtensionRemovePod(ctx, d.cycleState, d.pod, podInfo, d.nodeInfo)
		d.failure = cmp.Or(d.failure, fwk.AsStatus(err), status)
	}
}

// restorePods reverses removePods.
func (d *dryRun) restorePods(ctx context.Context, podInfos []fwk.PodInfo) {
	for _, podInfo := range podInfos {
		if !d.isOnNode(podInfo) {
			continue
		}
		d.nodeInfo.AddPodInfo(podInfo)
		status := d.handle.RunPreFilterExtensionAddPod(ctx, d.cycleState, d.pod, podInfo, d.nodeInfo)
		d.failure = cmp.Or(d.failure, status)
	}
}

func (d *dryRun) isOnNode(podInfo fwk.PodInfo) bool {
	return podInfo.GetPod().Spec.NodeName == d.nodeInfo.Node().Name
}

// removeExitingPods removes the pods that will exit without being evicted. The framework's snapshot may no longer
// contain all of them.
func (d *dryRun) removeExitingPods(ctx context.Context, uids sets.Set[types.UID]) {
	cache.ReadCycle(d.cycleState).Removals.ExitingPods = uids
	exitingPods := slices.DeleteFunc(slices.Clone(d.nodeInfo.GetPods()), func(podInfo fwk.PodInfo) bool {
		return !uids.Has(podInfo.GetPod().UID)
	})
	d.removePods(ctx, exitingPods)
}

// runFilters runs every filter on the node without the pods that have been removed.
func (d *dryRun) runFilters(ctx context.Context) *fwk.Status {
	if d.failure != nil {
		return d.failure
	}
	if cycle := cache.ReadCycle(d.cycleState); cycle != nil {
		d.cache.RefreshSnapshot(cycle, d.nodeInfo.Node().Name)
	}
	return d.handle.RunFilterPluginsWithNominatedPods(ctx, d.cycleState, d.pod, d.nodeInfo)
}
