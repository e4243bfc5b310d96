package scaledown

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/autoscaler"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// The labels of pods whose whole group restarts, or fails, if one of them is evicted.
const (
	labelLeaderWorkerSet = "leaderworkerset.sigs.k8s.io/name"
	labelJobSet          = "jobset.sigs.k8s.io/jobset-name"
)

// isRetriable reports whether repack failed before any pod could be evicted, so that another may replace it.
func isRetriable(repack *v1alpha1.GPURepack) bool {
	return repack.Status.Phase == v1alpha1.RepackFailed && repack.Status.EvictUntil.IsZero()
}

// planDrain returns the moves that empty node, or the reason why they would be unsafe or in vain.
func (p *Planner) planDrain(node *corev1.Node) ([]simulate.Move, error) {
	if err := p.checkNode(node); err != nil {
		return nil, err
	}
	pods := p.pods.movableByNode[node.Name]
	moves, err := p.repacker.PlanDrain(node.Name, pods)
	if err != nil {
		return nil, err
	}
	if err := p.checkPods(node); err != nil {
		return nil, err
	}
	for _, move := range moves {
		if p.wouldKeepEmptyNode(move.To.Node) {
			return nil, fmt.Errorf("pod %s would move to the empty node %s, which could then not be removed", move.Pod, move.To.Node)
		}
	}
	return moves, nil
}

func (p *Planner) checkNode(node *corev1.Node) error {
	if key := autoscaler.FindForeignProtection(node); key != "" {
		return fmt.Errorf("it has the annotation %s", key)
	}
	if node.Spec.Unschedulable {
		return errors.New("it is cordoned")
	}
	// The GPURepack is kept for a day, which limits the evictions from a node that no autoscaler removes.
	repackName := GetRepackName(node)
	isEarlierDrain := func(repack v1alpha1.GPURepack) bool { return repack.Name == repackName && !isRetriable(&repack) }
	if slices.ContainsFunc(p.inputs.Objects.Repacks, isEarlierDrain) {
		return fmt.Errorf("it was not removed after GPURepack %s; delete that to try again", repackName)
	}
	return nil
}

// checkPods returns an error if scale-down must not restart one of the pods of node.
func (p *Planner) checkPods(node *corev1.Node) error {
	for _, pod := range p.pods.movableByNode[node.Name] {
		if err := p.checkPod(pod); err != nil {
			return fmt.Errorf("pod %s/%s %w", pod.Namespace, pod.Name, err)
		}
	}
	return nil
}

// checkPod returns an error, whose text continues a sentence about pod, if scale-down must not restart pod.
func (p *Planner) checkPod(pod *corev1.Pod) error {
	if key := autoscaler.FindEvictionOptOut(pod); key != "" {
		return fmt.Errorf("has the annotation %s", key)
	}
	if pod.Spec.SchedulingGroup != nil || pod.Labels[labelLeaderWorkerSet] != "" || pod.Labels[labelJobSet] != "" {
		return errors.New("belongs to a group of pods that run together")
	}
	if !state.RunsToCompletion(pod) && !p.pods.hasReadyReplicaOnOtherNode(pod) {
		return errors.New("has no ready replica on another node")
	}
	return nil
}

// wouldKeepEmptyNode reports whether a pod that moves to the named node would prevent the removal of that node.
func (p *Planner) wouldKeepEmptyNode(nodeName string) bool {
	node := p.nodesByName[nodeName]
	isAutoscaled := slices.ContainsFunc(p.inputs.Pools, func(pool v1alpha1.GPUNodePool) bool { return isInPool(node, &pool) })
	return isAutoscaled && p.isAwaitingRemoval(node)
}
