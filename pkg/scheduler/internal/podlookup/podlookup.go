// Package podlookup reads a pod from an informer by its identity, so that a new pod of the same name is not mistaken
// for it.
package podlookup

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
)

// GetPod returns a pod from pods, or nil if the pod with this UID has been deleted.
func GetPod(pods corelisters.PodLister, namespace, name string, uid types.UID) *corev1.Pod {
	pod, err := pods.Pods(namespace).Get(name)
	if err != nil || pod.UID != uid {
		return nil
	}
	return pod
}
