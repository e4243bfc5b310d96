package pdb

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// AllowsUnreadyPods reports whether the Eviction API evicts the PDB's unready pods without using one of its disruptions.
func AllowsUnreadyPods(pdb *policyv1.PodDisruptionBudget) bool {
	if ptr.Deref(pdb.Spec.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget) == policyv1.AlwaysAllow {
		return true
	}
	return pdb.Status.DesiredHealthy > 0 && pdb.Status.CurrentHealthy >= pdb.Status.DesiredHealthy
}

// usesDisruption reports whether the Eviction API counts an eviction of pod against pdb.
func usesDisruption(pod *corev1.Pod, pdb *policyv1.PodDisruptionBudget) bool {
	if pod.Status.Phase == corev1.PodPending || state.IsFinished(pod) {
		return false
	}
	return state.IsPodReady(pod) || !AllowsUnreadyPods(pdb)
}
