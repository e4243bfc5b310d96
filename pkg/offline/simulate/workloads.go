package simulate

import (
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/core/podadmission"
	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
)

// PendingWorkload is a Kueue Workload that waits for Berth's check, with the pods that it would create.
type PendingWorkload struct {
	Workload *kueue.Workload
	PodSets  []kueueworkload.PodSet
}

// KueueInputs is what determines the pods of Kueue's Workloads.
type KueueInputs struct {
	Flavors []kueue.ResourceFlavor
	Checks  []kueue.AdmissionCheck
	// FindRewriter returns nil if the pods of the namespace are not rewritten.
	FindRewriter func(namespace string) *rewrite.Rewriter
	// ListPods must include finished pods, because they have consumed their reservations too.
	ListPods func(namespace string) ([]corev1.Pod, error)
}

// ResolveWorkloads sets WorkloadReservations and PendingWorkloads from Workloads. It accesses no other field, and lists
// the pods only of the namespaces that have such a Workload.
func (o *Objects) ResolveWorkloads(inputs KueueInputs) error {
	podsByNamespace := map[string][]corev1.Pod{}
	for index := range o.Workloads {
		workload := &o.Workloads[index]
		if !kueueworkload.HasQuota(workload) {
			continue
		}
		admission := podadmission.Inputs{Rewriter: inputs.FindRewriter(workload.Namespace)}
		mayHaveReservation := len(kueueworkload.ListReservedPodSets(workload, inputs.Flavors, inputs.Checks, nil, admission)) > 0
		if !mayHaveReservation && !kueueworkload.IsPending(workload, inputs.Checks) {
			continue
		}
		pods, isListed := podsByNamespace[workload.Namespace]
		if !isListed {
			var err error
			if pods, err = inputs.ListPods(workload.Namespace); err != nil {
				return err
			}
			podsByNamespace[workload.Namespace] = pods
		}

		if podSets := kueueworkload.ListReservedPodSets(workload, inputs.Flavors, inputs.Checks, pods, admission); len(podSets) > 0 {
			owner := kueueworkload.NewReservationOwner(workload)
			o.WorkloadReservations = append(o.WorkloadReservations, WorkloadReservation{Owner: owner, PodSets: podSets})
		}
		if podSets := kueueworkload.ListPendingPodSets(workload, inputs.Flavors, inputs.Checks, pods, admission); len(podSets) > 0 {
			o.PendingWorkloads = append(o.PendingWorkloads, PendingWorkload{Workload: workload, PodSets: podSets})
		}
	}
	return nil
}
