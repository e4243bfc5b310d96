package hooks

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// KeepNominationAfterError nominates a pod whose attempt has ended in an error to the node that getNominatedNode
// returns, unless that is an empty string.
//
// Reason: kube-scheduler clears the nomination of a pod whose bind has failed, so other pods could take the CPU and
// memory that its victims have freed.
//
// Assumption: kube-scheduler calls the Unreserve plugins before Scheduler.FailureHandler.
func KeepNominationAfterError(sched *scheduler.Scheduler, getNominatedNode func(types.UID) string) {
	handleFailure := sched.FailureHandler
	sched.FailureHandler = func(
		ctx context.Context, profile framework.Framework, podInfo *framework.QueuedPodInfo,
		status *fwk.Status, nominatingInfo *fwk.NominatingInfo, start time.Time,
	) {
		if nodeName := getNominatedNode(podInfo.Pod.UID); nodeName != "" && status.IsError() {
			nominatingInfo = &fwk.NominatingInfo{NominatingMode: fwk.ModeOverride, NominatedNodeName: nodeName}
		}
		handleFailure(ctx, profile, podInfo, status, nominatingInfo, start)
	}
}
