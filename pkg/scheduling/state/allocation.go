package state

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workload"
)

// AllocationState is the reason why capacity on a node is unavailable to other pods.
type AllocationState uint8

const (
	// Bound is a tenant: a pod that is bound to the node with a grant.
	Bound AllocationState = iota
	// Assumed is a pod whose bind is in flight.
	Assumed
	// Nominated is a pod that waits for other pods to exit. Pods of higher priority may take its capacity.
	Nominated
	// Reserved is capacity reserved for a Workload or GPURepack. Pods of higher priority cannot take it.
	Reserved
)

// IsBoundOrAssumed reports whether the allocation belongs to a pod that is on its node or is being bound to it.
func (s AllocationState) IsBoundOrAssumed() bool {
	return s == Bound || s == Assumed
}

// PodAllocation is the capacity that one pod has, or will have, on one node. It must not be modified after it has
// been added to a Cluster.
type PodAllocation struct {
	// Record.PodUID is empty if the pod does not exist, as in a Reserved allocation. Key identifies any allocation.
	grant.Record
	Namespace string
	Name      string
	NodeName  string
	Priority  int32
	State     AllocationState
	// ExpiresAt is when an unbound allocation expires. The zero time means never.
	ExpiresAt   time.Time
	Terminating bool
	CreatedAt   time.Time
	Rollout     workload.Rollout
	// HostResources is the CPU and memory that the pod requests.
	HostResources request.Resources
	// Reservation is set on a Reserved allocation, and on the Assumed allocation that consumes it.
	Reservation *Reservation
	// RunsToCompletion is true if the pod's containers are not restarted after they succeed.
	RunsToCompletion bool
	// HasUnreadableGrant is true for a tenant whose cards are unknown. No card of its node accepts new pods.
	HasUnreadableGrant bool
	// Nomination is meaningful only if State is Nominated.
	Nomination NominationKind
	// KeepsPlaceholder is true for an Assumed allocation that other schedulers must see until its bind ends.
	KeepsPlaceholder bool

	// serial identifies an allocation whose pod does not exist. It is 0 for all others.
	serial     uint64
	quotaClass quota.Class
	// migProfileContainers names the containers that requested their MIG grants by profile instead of by VRAM.
	migProfileContainers []string
}

// AllocationKey identifies a PodAllocation within a Cluster.
type AllocationKey struct {
	podUID types.UID
	serial uint64
}

// Key returns the key of the allocation.
func (a *PodAllocation) Key() AllocationKey {
	return AllocationKey{podUID: a.PodUID, serial: a.serial}
}

// NewPodAllocation returns the allocation of pod with the grants in record.
func NewPodAllocation(pod *corev1.Pod, nodeName string, record grant.Record, state AllocationState) *PodAllocation {
	return &PodAllocation{
		Record:               record,
		Namespace:            pod.Namespace,
		Name:                 pod.Name,
		NodeName:             nodeName,
		Priority:             schedulinghelpers.PodPriority(pod),
		State:                state,
		Terminating:          pod.DeletionTimestamp != nil,
		CreatedAt:            pod.CreationTimestamp.Time,
		Rollout:              workload.GetRollout(pod),
		HostResources:        request.ComputePodResources(pod),
		RunsToCompletion:     RunsToCompletion(pod),
		quotaClass:           newQuotaClass(pod),
		migProfileContainers: listMIGProfileContainers(pod, record.Grants),
	}
}

// ParseBoundAllocation returns the allocation of a bound pod, or nil if the pod is not a tenant. A pod keeps its grant
// until it has finished or is deleted, including its whole termination grace period.
func ParseBoundAllocation(pod *corev1.Pod) *PodAllocation {
	if pod.Spec.NodeName == "" || IsFinished(pod) {
		return nil
	}
	record, err := grant.ParseRecord(pod.UID, pod.Annotations)
	if err == nil {
		return NewPodAllocation(pod, pod.Spec.NodeName, record, Bound)
	}
	if errors.Is(err, grant.ErrNotFound) {
		return nil
	}
	// Any user can create a pod with a malformed annotation. The Binding overwrites it on every pod that requests a
	// card, so it indicates unknown use only on such a pod.
	if podRequest, _ := request.Parse(pod); podRequest == nil {
		return nil
	}
	allocation := NewPodAllocation(pod, pod.Spec.NodeName, grant.Record{PodUID: pod.UID}, Bound)
	allocation.HasUnreadableGrant = true
	return allocation
}

// RunsToCompletion reports whether the containers of pod are not restarted after they succeed, as in a Job.
func RunsToCompletion(pod *corev1.Pod) bool {
	restartPolicy := pod.Spec.RestartPolicy
	return restartPolicy == corev1.RestartPolicyNever || restartPolicy == corev1.RestartPolicyOnFailure
}
