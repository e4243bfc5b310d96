package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Objects are the API objects that scheduling depends on.
type Objects struct {
	Policies    []v1alpha1.GPUPolicy
	Cards       []v1alpha1.GPUCard
	Nodes       []corev1.Node
	Pods        []corev1.Pod
	WorkingSets []v1alpha1.WorkingSet
	// Namespaces needs to contain only those that turn right-sizing on.
	Namespaces      []corev1.Namespace
	PriorityClasses []schedulingv1.PriorityClass
	Repacks         []v1alpha1.GPURepack
	ResourceQuotas  []corev1.ResourceQuota
	// Workloads are Kueue's. The pods that they admit do not count against ResourceQuotas.
	Workloads []kueue.Workload
	// WorkloadReservations are the pods that Kueue has admitted, and that are not bound yet.
	WorkloadReservations []WorkloadReservation
	// PendingWorkloads have quota, and wait for Berth's check. They use no capacity.
	PendingWorkloads []PendingWorkload
	// PodGroups needs to contain only those that have pending pods.
	PodGroups []schedulingv1beta1.PodGroup
}

// WorkloadReservation is the pods for which a Kueue Workload has capacity reserved. No API object records the cards, so
// a Cluster chooses them again with the scheduler's logic, and may choose others than the scheduler did.
type WorkloadReservation struct {
	Owner   state.ReservationOwner
	PodSets []kueueworkload.PodSet
}

// NewObjectsFromFleet returns the objects of a cluster that has the fleet's nodes and no pods.
func NewObjectsFromFleet(nodes []fleet.Node) Objects {
	objects := Objects{Cards: fleet.NewGPUCards(nodes)}
	for i := range nodes {
		objects.Nodes = append(objects.Nodes, *nodes[i].ToNodeObject())
	}
	return objects
}

// HasReservations reports whether capacity is reserved for any pod that is not bound.
func (o *Objects) HasReservations() bool {
	isHeld := func(repack v1alpha1.GPURepack) bool { return repack.Status.Phase == v1alpha1.RepackHeld }
	isNominated := func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != "" }
	return len(o.WorkloadReservations) > 0 || slices.ContainsFunc(o.Repacks, isHeld) || slices.ContainsFunc(o.Pods, isNominated)
}

// buildState returns the cluster state with the bound pods, and without reservations.
func (o *Objects) buildState() *state.Cluster {
	cluster := state.NewCluster()
	// The first ResourceQuota of a namespace scans all allocations, so the pods come after it.
	o.setPlacementObjects(cluster)
	cluster.SetObjects(o.Policies, o.Cards, o.Pods)
	for i := range o.Nodes {
		cluster.SetNode(&o.Nodes[i])
	}
	return cluster
}

// setPlacementObjects adds the objects that affect the placement of a pod, and no node's snapshot, to cluster.
func (o *Objects) setPlacementObjects(cluster *state.Cluster) {
	for i := range o.WorkingSets {
		cluster.SetWorkingSet(&o.WorkingSets[i])
	}
	for i := range o.Namespaces {
		cluster.SetNamespace(&o.Namespaces[i])
	}
	for i := range o.PriorityClasses {
		cluster.SetPriorityClass(&o.PriorityClasses[i])
	}
	for i := range o.ResourceQuotas {
		cluster.SetResourceQuota(&o.ResourceQuotas[i])
	}
	for i := range o.Workloads {
		kueueWorkload := &o.Workloads[i]
		cluster.SetAdmission(kueueWorkload.Namespace, kueueWorkload.UID, kueueworkload.BuildAdmission(kueueWorkload))
	}
}

func (o *Objects) listPods() []*corev1.Pod {
	pods := make([]*corev1.Pod, len(o.Pods))
	for i := range o.Pods {
		pods[i] = &o.Pods[i]
	}
	return pods
}

func indexPodsByUID(pods []*corev1.Pod) map[types.UID]*corev1.Pod {
	podsByUID := make(map[types.UID]*corev1.Pod, len(pods))
	for _, pod := range pods {
		podsByUID[pod.UID] = pod
	}
	return podsByUID
}
