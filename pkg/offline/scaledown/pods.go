package scaledown

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/autoscaler"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// podIndex indexes the bound pods that are neither terminating nor finished.
type podIndex struct {
	// movableByNode contains, sorted by namespace and name, the pods that must leave a node before it is empty.
	movableByNode map[string][]*corev1.Pod
	// readyNodeNames contains, by workload key, the node of each ready replica.
	readyNodeNames map[string][]string
}

func newPodIndex(pods []corev1.Pod) *podIndex {
	index := &podIndex{movableByNode: map[string][]*corev1.Pod{}, readyNodeNames: map[string][]string{}}
	for i := range pods {
		pod := &pods[i]
		nodeName := pod.Spec.NodeName
		if nodeName == "" || !state.IsActive(pod) || autoscaler.IsNodeLocal(pod) {
			continue
		}
		index.movableByNode[nodeName] = append(index.movableByNode[nodeName], pod)
		if state.IsPodReady(pod) {
			key := workload.GetKey(pod)
			index.readyNodeNames[key] = append(index.readyNodeNames[key], nodeName)
		}
	}
	for _, nodePods := range index.movableByNode {
		slices.SortFunc(nodePods, func(a, b *corev1.Pod) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
	}
	return index
}

func (i *podIndex) hasReadyReplicaOnOtherNode(pod *corev1.Pod) bool {
	return slices.ContainsFunc(i.readyNodeNames[workload.GetKey(pod)], func(nodeName string) bool {
		return nodeName != pod.Spec.NodeName
	})
}
