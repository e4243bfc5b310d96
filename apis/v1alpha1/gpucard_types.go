package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// GPUCard represents one physical GPU: its hardware, the budgets granted on it and its free VRAM. The agent on
// the card's node creates the object, and names it after the node and the card's bus address.
//
// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=card;cards,categories=berth
// +kubebuilder:subresource:status
// +kubebuilder:selectablefield:JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=`.status.hardware.model`
// +kubebuilder:printcolumn:name="VRAM",type=string,JSONPath=`.status.totals.vram`
// +kubebuilder:printcolumn:name="Budgeted",type=string,JSONPath=`.status.totals.budgeted`
// +kubebuilder:printcolumn:name="Used",type=string,JSONPath=`.status.usage.total`
// +kubebuilder:printcolumn:name="Tenants",type=integer,JSONPath=`.status.totals.tenants`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Free",type=string,priority=1,JSONPath=`.status.totals.free`
// +kubebuilder:printcolumn:name="Borrowed",type=string,priority=1,JSONPath=`.status.totals.borrowed`
// +kubebuilder:printcolumn:name="Cap",type=string,priority=1,JSONPath=`.status.hardware.cap`
// +kubebuilder:printcolumn:name="Enforced",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Enforced")].status`
// +kubebuilder:printcolumn:name="Partitions",type=string,priority=1,JSONPath=`.status.hardware.sms.mechanism`
// +kubebuilder:printcolumn:name="Clock-Stable",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="ClockStable")].status`
// +kubebuilder:printcolumn:name="Stranded",type=string,priority=1,JSONPath=`.status.mig.stranded.vram`
// +kubebuilder:printcolumn:name="Cordoned",type=boolean,priority=1,JSONPath=`.spec.unschedulable`
// +kubebuilder:printcolumn:name="Reason",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type GPUCard struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec identifies the card's node and contains the administrator's settings for the card.
	// +required
	Spec GPUCardSpec `json:"spec,omitzero"`

	// status is the state of the card that the agent and the controller observe.
	// +optional
	Status GPUCardStatus `json:"status,omitzero"`
}

// GPUCardSpec identifies the card's node and contains the administrator's settings for the card.
type GPUCardSpec struct {
	// nodeName is the name of the node that has the card. The agent sets this field, and it is immutable.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="nodeName is immutable"
	NodeName string `json:"nodeName"`

	// unschedulable cordons the card. No new pod is scheduled to the card, and its tenants keep running.
	// +optional
	Unschedulable bool `json:"unschedulable,omitempty"`

	// vram is the card's memory size, such as 16Gi, for a card whose driver reports no size. This field is ignored
	// when the driver reports a size.
	// +optional
	// +kubebuilder:validation:XValidation:rule="isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('1Mi')) >= 0 && quantity(string(self)).compareTo(quantity('4Ti')) <= 0",message="must be between 1Mi and 4Ti; write the unit, as in 16Gi"
	VRAM *resource.Quantity `json:"vram,omitempty"`

	// releasedAt releases the card from quarantine whenever its value changes. `kubectl berth release` sets this
	// field. A release resets the recovery state and clears status.power.sagWatts.
	// +optional
	ReleasedAt *metav1.Time `json:"releasedAt,omitempty"`
}

// GPUCardStatus is the state of a card that the agent and the controller observe.
type GPUCardStatus struct {
	// hardware describes the device as its driver reports it. The agent writes this field.
	// +optional
	Hardware *Hardware `json:"hardware,omitempty"`

	// usage is the measured memory usage. The agent writes this field, and omits it when the card cannot be
	// measured.
	// +optional
	Usage *Usage `json:"usage,omitempty"`

	// power contains the power calibration of the card. The agent writes this field.
	// +optional
	Power *Power `json:"power,omitempty"`

	// shed lists the workloads that were evicted because the card's clock was throttled while a deadline-bound pod
	// ran. The controller writes this field.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Shed []ExcludedWorkload `json:"shed,omitempty"`

	// recovery describes the card's latest fault and the progress of its recovery. The agent writes this field.
	// +optional
	Recovery *Recovery `json:"recovery,omitempty"`

	// foreignInstances lists the MIG instances that Berth did not create. Berth never destroys them. The agent
	// writes this field.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	ForeignInstances []ForeignInstance `json:"foreignInstances,omitempty"`

	// supportsResize is true if the card's agent applies changes to the grants of running pods. The agent writes this
	// field.
	// +optional
	SupportsResize bool `json:"supportsResize,omitempty"`

	// budgets lists the budgets in force for the containers that have been resized or are burstable. The agent writes
	// this field. The scheduler releases the capacity of a shrinking container only after it appears here.
	// +optional
	// +listType=atomic
	Budgets []AppliedBudget `json:"budgets,omitempty"`

	// tenants lists the pods that have a grant on the card. The controller copies the list from the pods' grant
	// annotations, with a delay of about one second. The list is informational: no scheduling decision reads it.
	// +optional
	// +listType=atomic
	Tenants []Tenant `json:"tenants,omitempty"`

	// totals summarizes the granted budgets and the free VRAM. The controller writes this field.
	// +optional
	Totals *Totals `json:"totals,omitempty"`

	// mig describes how the granted instances divide a card in MIG mode. The controller writes this field.
	// +optional
	MIG *MIGLayout `json:"mig,omitempty"`

	// conditions describe the state of the card. The agent writes Healthy (the device responds and can be injected
	// into containers), Enforced (every container on the card has a cap), Measured, ClockStable and StartGuarded
	// (the container runtime does not start tenants while the agent is unavailable). The controller writes
	// FullyBudgeted (no process uses the card without a grant), Quarantined and Ready. A card is Ready when it is
	// healthy and not quarantined, its size is known, no other allocator offers it, and its agent's Lease has not
	// expired. New pods are scheduled only to Ready cards.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Tenant is a bound pod that has a grant on a card.
type Tenant struct {
	// namespace is the pod's namespace.
	Namespace string `json:"namespace"`
	// name is the pod's name.
	Name string `json:"name"`
	// uid is the pod's UID.
	UID types.UID `json:"uid"`

	// budget is the maximum VRAM that the pod's containers are guaranteed on this card at one time. Init containers run
	// sequentially, so this value can be less than the sum of the containers' budgets.
	Budget resource.Quantity `json:"budget"`

	// exclusive is true if the pod is granted the whole card.
	// +optional
	Exclusive bool `json:"exclusive,omitempty"`
	// preemptible is true if a pod of higher priority may preempt this pod.
	// +optional
	Preemptible bool `json:"preemptible,omitempty"`
	// deadlineBound is true if the pod requires compute isolation and an unthrottled clock.
	// +optional
	DeadlineBound bool `json:"deadlineBound,omitempty"`
	// terminating is true if the pod has a deletion timestamp. Its budget stays allocated until the pod has
	// terminated.
	// +optional
	Terminating bool `json:"terminating,omitempty"`

	// containers lists each container's budget on this card.
	// +listType=atomic
	Containers []ContainerBudget `json:"containers"`
}

// ContainerBudget is one container's budget on a card.
type ContainerBudget struct {
	// name is the container's name.
	Name string `json:"name"`
	// init is true for an init container that exits before the pod's other containers start.
	// +optional
	Init bool `json:"init,omitempty"`
	// vram is the container's budget. For a MIG instance, this is the instance's memory size.
	VRAM resource.Quantity `json:"vram"`
	// burstLimit is the maximum VRAM that a burstable container may use on the card. vram is then its guaranteed
	// minimum.
	// +optional
	BurstLimit *resource.Quantity `json:"burstLimit,omitempty"`
	// mig is the container's instance on a card in MIG mode.
	// +optional
	MIG *MIGInstance `json:"mig,omitempty"`
	// sms is the container's partition of streaming multiprocessors.
	// +optional
	SMs SMRange `json:"sms,omitzero"`
	// watts is the part of the container's berth.sh/watts that applies to this card.
	// +optional
	Watts int32 `json:"watts,omitempty"`
}

// MIGInstance is a MIG profile at a placement.
type MIGInstance struct {
	// profile is the profile's name, such as 3g.40gb.
	Profile string `json:"profile"`
	// start is the index of the first memory slice that the instance occupies.
	Start int32 `json:"start"`
	// size is the number of memory slices that the instance occupies.
	Size int32 `json:"size"`
}

// ForeignInstance is a MIG instance that Berth did not create.
type ForeignInstance struct {
	MIGInstance `json:",inline"`

	// taken is true if the instance is subdivided, or is in use by a process that is not a tenant. An instance that
	// is not taken can be granted to a pod that requests its profile.
	// +optional
	Taken bool `json:"taken,omitempty"`
}

// Totals summarizes a card's budgets.
type Totals struct {
	// vram is the card's memory size, as the driver reports it or else from spec.vram.
	VRAM resource.Quantity `json:"vram"`
	// reserved is the memory that is excluded from budgets: the larger of the policy's spec.reserved and the usage
	// without a grant. The value is zero in MIG mode.
	Reserved resource.Quantity `json:"reserved"`
	// budgeted is the sum of the tenants' budgets, rounded up to a MiB.
	Budgeted resource.Quantity `json:"budgeted"`
	// borrowed is the VRAM that burstable containers use above their guaranteed budgets, rounded up to a MiB. It is not
	// part of free, but a pod of higher priority than the borrower can be granted it. This field is omitted if the card
	// has no burstable tenant.
	// +optional
	Borrowed *resource.Quantity `json:"borrowed,omitempty"`
	// free is the VRAM that is available to new pods, rounded down to a MiB. In MIG mode, this is the maximum total
	// memory of the instances that can still be created.
	Free resource.Quantity `json:"free"`
	// tenants is the number of pods that have a grant on the card.
	Tenants int32 `json:"tenants"`
}

// MIGLayout describes how the granted instances divide a card in MIG mode.
type MIGLayout struct {
	// instances lists the granted instances, ordered by their first memory slice.
	// +optional
	// +listType=atomic
	Instances []MIGInstance `json:"instances,omitempty"`

	// available lists the allowed profiles that still have a free placement.
	// +optional
	// +listType=atomic
	Available []string `json:"available,omitempty"`

	// stranded is the capacity that no instance occupies and that no new instance can use until a tenant terminates.
	Stranded StrandedCapacity `json:"stranded"`
}

// StrandedCapacity is MIG capacity that no instance occupies and that no new instance can use.
type StrandedCapacity struct {
	// memorySlices is the number of stranded memory slices.
	MemorySlices int32 `json:"memorySlices"`
	// vram is the memory size of the stranded memory slices.
	VRAM resource.Quantity `json:"vram"`
	// computeSlices is the number of stranded compute slices.
	ComputeSlices int32 `json:"computeSlices"`
}

// GPUCardList is a list of GPUCards.
//
// +kubebuilder:object:root=true
type GPUCardList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []GPUCard `json:"items"`
}
