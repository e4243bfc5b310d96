package nodeplan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Demand is one pod, or a gang of pods that gets nodes for all of its pods or for none.
type Demand struct {
	// Pods contains a template once for each of its replicas.
	Pods []*corev1.Pod
	// Workload is set if Pods are the templates of a Kueue Workload that waits for Berth's admission check.
	Workload *kueue.Workload
}

// ListDemands returns the pods and Kueue Workloads of objects that wait for cards. It leaves out a pod that is gated or
// that the scheduler has not rejected yet, because preemption may still find it a node.
func ListDemands(objects *simulate.Objects) []Demand {
	var demands []Demand
	for index := range objects.Pods {
		pod := &objects.Pods[index]
		if _, isInPodGroup := getPodGroup(pod); isPending(pod) && !isInPodGroup {
			demands = append(demands, Demand{Pods: []*corev1.Pod{pod}})
		}
	}
	demands = append(demands, listPodGroupDemands(objects)...)
	demands = slices.DeleteFunc(demands, func(demand Demand) bool {
		return !slices.ContainsFunc(demand.Pods, IsWaitingForCard)
	})

	for _, pending := range objects.PendingWorkloads {
		demand := Demand{Workload: pending.Workload}
		for _, podSet := range pending.PodSets {
			// The check passes once the minimum fits. Any further pods are then created, and count by themselves.
			demand.Pods = append(demand.Pods, slices.Repeat([]*corev1.Pod{podSet.Pod}, podSet.MinCount)...)
		}
		if len(demand.Pods) > 0 {
			demands = append(demands, demand)
		}
	}
	return demands
}

// IsWaitingForCard reports whether pod has a valid request for a card, and the scheduler has found it unschedulable.
func IsWaitingForCard(pod *corev1.Pod) bool {
	condition := state.FindUnschedulableCondition(pod)
	if condition == nil || isRejectedOnEveryNode(condition.Message) || !isPending(pod) {
		return false
	}
	// No node helps a pod whose request is invalid.
	podRequest, _ := request.Parse(pod)
	return podRequest != nil
}

// isRejectedOnEveryNode reports whether the scheduler's message names a cause that a new node would not remove: a
// volume claim that is not usable, or a scheduler that does not grant cards.
func isRejectedOnEveryNode(message string) bool {
	// These are the texts of kube-scheduler's VolumeBinding and NodeResourcesFit plugins.
	causes := []string{"unbound immediate PersistentVolumeClaims", `persistentvolumeclaim "`, "Insufficient " + v1alpha1.Prefix}
	return slices.ContainsFunc(causes, func(cause string) bool { return strings.Contains(message, cause) })
}

func isPending(pod *corev1.Pod) bool {
	return state.IsAwaitingBind(pod) && len(pod.Spec.SchedulingGates) == 0
}
