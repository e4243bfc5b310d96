package cardsync

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
)

// watchPodTerminations tells the agent of a pod's node when the pod's grace period ends.
func watchPodTerminations(ctx context.Context, podInformer toolscache.SharedIndexInformer, agents *agentSet) error {
	handlePod := func(object any) {
		pod, isPod := object.(*corev1.Pod)
		if !isPod || pod.DeletionTimestamp == nil {
			return
		}
		if nodeAgent := agents.get(pod.Spec.NodeName); nodeAgent != nil {
			nodeAgent.PodTerminating(ctx, pod.UID, pod.DeletionTimestamp.Time)
		}
	}
	_, err := podInformer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    handlePod,
		UpdateFunc: func(_, object any) { handlePod(object) },
		DeleteFunc: handlePod,
	})
	if err != nil {
		return fmt.Errorf("watching for terminating pods: %w", err)
	}
	return nil
}
