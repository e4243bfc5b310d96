package state

import (
	"hash/maphash"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/policy"
)

// Cluster is the allocation state of all nodes. It is not safe for concurrent use; see the package comment.
//
// A method that can free capacity returns freedNode: the name of the node on which it may have done so, or an empty
// string. The scheduler requeues the pods that wait for that node.
type Cluster struct {
	// OnPlaceholderChange, if set, is called with the node name of each added or removed allocation for which
	// NeedsPlaceholder is true.
	OnPlaceholderChange func(nodeName string)

	policies   policy.Set
	geometries geometryCache
	classes    cardClassIndex
	// cards is keyed by GPUCard name.
	cards map[string]*Card
	// excludedWorkloads counts, by workload key, the cards that exclude a workload.
	excludedWorkloads counter[string]

	allocations map[AllocationKey]*PodAllocation
	// unboundAllocations is the subset of allocations whose State is not Bound.
	unboundAllocations map[AllocationKey]*PodAllocation
	// lastSerial is the serial number of the newest allocation that has no pod.
	lastSerial      uint64
	nonGPUPods      map[types.UID]nonGPUPod
	terminatingPods map[types.UID]TerminatingPod
	// reservations has the Reserved allocations of each key, oldest first.
	reservations map[ReservationKey][]*PodAllocation
	// unboundReservations counts, by owner UID, the reservations whose pods are not bound yet.
	unboundReservations counter[types.UID]

	// preemptiblePriorities and nonPreemptiblePriorities count the bound and assumed allocations by priority.
	preemptiblePriorities    counter[int32]
	nonPreemptiblePriorities counter[int32]
	// nonGPUPodPriorities counts nonGPUPods by priority.
	nonGPUPodPriorities counter[int32]
	// hiddenAllocationCount is the number of allocations for which IsHiddenFromFramework is true.
	hiddenAllocationCount int
	terminatedTenantCount int

	priorityClasses map[string]priorityClass
	// recommendations is keyed by the namespace and name of the WorkingSet.
	recommendations map[types.NamespacedName]recommendation
	// rightSizedNamespaces contains the namespaces whose label turns right-sizing on.
	rightSizedNamespaces sets.Set[string]
	quotas               quotaState

	// entries is keyed by node name. snapshots and generations are indexed by nodeEntry.index.
	entries     map[string]*nodeEntry
	snapshots   []*NodeSnapshot
	generations []uint64
	// staleEntries have changed since their snapshots were built.
	staleEntries   []*nodeEntry
	changes        changeLog
	lastGeneration uint64
	hashSeed       maphash.Seed
}

// NewCluster returns a Cluster without nodes, cards or pods.
func NewCluster() *Cluster {
	return &Cluster{
		classes:                  newCardClassIndex(),
		cards:                    map[string]*Card{},
		excludedWorkloads:        counter[string]{},
		allocations:              map[AllocationKey]*PodAllocation{},
		unboundAllocations:       map[AllocationKey]*PodAllocation{},
		nonGPUPods:               map[types.UID]nonGPUPod{},
		terminatingPods:          map[types.UID]TerminatingPod{},
		reservations:             map[ReservationKey][]*PodAllocation{},
		unboundReservations:      counter[types.UID]{},
		preemptiblePriorities:    counter[int32]{},
		nonPreemptiblePriorities: counter[int32]{},
		nonGPUPodPriorities:      counter[int32]{},
		priorityClasses:          map[string]priorityClass{},
		recommendations:          map[types.NamespacedName]recommendation{},
		rightSizedNamespaces:     sets.New[string](),
		quotas:                   newQuotaState(),
		entries:                  map[string]*nodeEntry{},
		hashSeed:                 maphash.MakeSeed(),
	}
}

// NewFromObjects returns the state of a cluster, or of the part of a cluster that the objects describe.
func NewFromObjects(policies []v1alpha1.GPUPolicy, cards []v1alpha1.GPUCard, pods []corev1.Pod) *Cluster {
	cluster := NewCluster()
	cluster.SetObjects(policies, cards, pods)
	return cluster
}

// SetObjects replaces the GPUPolicies, and adds or updates cards and pods.
func (c *Cluster) SetObjects(policies []v1alpha1.GPUPolicy, cards []v1alpha1.GPUCard, pods []corev1.Pod) {
	c.SetPolicies(policies)
	for index := range cards {
		c.SetCard(&cards[index])
	}
	for index := range pods {
		c.SetPod(&pods[index])
	}
}
