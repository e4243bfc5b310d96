package v1alpha1

import corev1 "k8s.io/api/core/v1"

const (
	// SchedulerName is the spec.schedulerName of the pods that Berth schedules.
	SchedulerName = "berth"
	// DefaultNamespace contains Berth's service accounts and Leases.
	DefaultNamespace = "berth-system"
	// CardFitController is the controllerName of Berth's AdmissionCheck for Kueue.
	CardFitController = Prefix + "card-fit"
	// Prefix starts every resource name, label and annotation that Berth owns.
	Prefix = Group + "/"
)

// Container limits.
const (
	// ResourceVRAM is a container's total VRAM budget.
	ResourceVRAM corev1.ResourceName = Prefix + "vram"
	// ResourceVRAMMin makes a container burstable. The container is admitted on this total, and may use up to
	// ResourceVRAM from capacity that is granted to no pod.
	ResourceVRAMMin corev1.ResourceName = Prefix + "vram-min"
	// ResourceCards splits ResourceVRAM evenly over this many cards of one model.
	ResourceCards corev1.ResourceName = Prefix + "cards"
	// ResourceGPU is the number of whole cards, which are shared with no other pod.
	ResourceGPU corev1.ResourceName = Prefix + "gpu"
	// ResourceSM requests a partition of streaming multiprocessors.
	ResourceSM corev1.ResourceName = Prefix + "sm"
	// ResourceWatts declares the container's power usage under load.
	ResourceWatts corev1.ResourceName = Prefix + "watts"
	// ResourceMIGPrefix, followed by a profile, counts MIG instances.
	ResourceMIGPrefix = Prefix + "mig-"
)

// Pod annotations.
const (
	// AnnotationCardSelector is a label selector over GPUCards.
	AnnotationCardSelector = Prefix + "card-selector"
	// AnnotationSameCard keeps all of a pod's containers on one card.
	AnnotationSameCard = Prefix + "same-card"
	// AnnotationPreemptible allows a pod of higher priority to preempt this pod.
	AnnotationPreemptible = Prefix + "preemptible"
	// AnnotationRightSize lets Berth grant less than the limit.
	AnnotationRightSize = Prefix + "right-size"
	// AnnotationDeadlineBound requests compute isolation and an unthrottled clock.
	AnnotationDeadlineBound = Prefix + "deadline-bound"
	// AnnotationMemoryBound declares heavy use of memory bandwidth.
	AnnotationMemoryBound = Prefix + "memory-bound"
	// AnnotationWorkload selects the reservation of the pod's Kueue Workload. Kueue adds the annotation.
	AnnotationWorkload = Prefix + "workload"
	// AnnotationGrant records the pod's grants. Only the scheduler writes the annotation.
	AnnotationGrant = Prefix + "grant"
	// AnnotationResizePrefix, followed by a container's name, sets the desired total budget of that container.
	AnnotationResizePrefix = "resize." + Prefix
)

// LabelRightSize on a namespace is the default of AnnotationRightSize for its pods.
const LabelRightSize = Prefix + "right-size"

// GPUCard labels.
const (
	// LabelNode is the name of the card's node, shortened to fit a label value. The agent's Lease has it too.
	LabelNode = Prefix + "node"
	// LabelVendor is the card's Vendor.
	LabelVendor = Prefix + "vendor"
	// LabelModel is the card's model, such as arc-b580.
	LabelModel = Prefix + "model"
	// LabelMIG is "true" on a card in MIG mode and "false" on any other.
	LabelMIG = Prefix + "mig"
	// LabelUnifiedMemory is "true" on a card that uses the node's RAM, and is absent on any other.
	LabelUnifiedMemory = Prefix + "unified-memory"
)

// MaxCardsPerNode is the maximum number of cards on one node. The limit bounds the placement search.
const MaxCardsPerNode = 64

// FieldNodeName selects GPUCards, like pods, by their node.
const FieldNodeName = "spec.nodeName"

// GPUCard conditions and their reasons.
const (
	// ConditionHealthy is true while the device responds and can be injected into containers.
	ConditionHealthy = "Healthy"
	// ConditionEnforced is true while every container on the card is capped. Its reason is then the CapKind.
	ConditionEnforced = "Enforced"
	// ConditionStartGuarded is true if the container runtime does not start tenants while the agent is unavailable.
	ConditionStartGuarded = "StartGuarded"
	// ConditionMeasured is true while the card's usage is known.
	ConditionMeasured = "Measured"
	// ConditionClockStable is false while the card's clock is throttled under load. Its reason names the cause.
	ConditionClockStable = "ClockStable"
	// ConditionFullyBudgeted is true while nothing uses the card without a grant.
	ConditionFullyBudgeted = "FullyBudgeted"
	// ConditionQuarantined is true after the recovery of the card has failed.
	ConditionQuarantined = "Quarantined"
	// ConditionReady is true while new pods can be scheduled to the card.
	ConditionReady = "Ready"

	ReasonResponding       = "Responding"
	ReasonDeviceFault      = "DeviceFault"
	ReasonDeviceMissing    = "DeviceMissing"
	ReasonNRIDisconnected  = "NRIDisconnected"
	ReasonRuntimeTooOld    = "RuntimeTooOld"
	ReasonObserving        = "Observing"
	ReasonNoCap            = "NoCap"
	ReasonCapFailed        = "CapFailed"
	ReasonValidatorOn      = "ValidatorOn"
	ReasonValidatorOff     = "ValidatorOff"
	ReasonValidatorUnknown = "ValidatorUnknown"
	ReasonReplaced         = "Replaced"
	ReasonAllGranted       = "AllGranted"
	ReasonUngrantedUse     = "UngrantedUse"
	ReasonUnmeasured       = "Unmeasured"
	ReasonInService        = "InService"
	ReasonQuarantined      = "Quarantined"
	ReasonServing          = "Serving"
	ReasonUnreported       = "Unreported"
	ReasonAgentSilent      = "AgentSilent"
	ReasonVRAMUnknown      = "VRAMUnknown"
	ReasonBadGeometry      = "BadGeometry"
	ReasonOtherAllocator   = "OtherAllocator"
	ReasonTooManyCards     = "TooManyCards"
	ReasonHolding          = "Holding"
)

// Further reasons of ConditionEnforced.
const (
	// ReasonSettingsUnknown applies until the agent has read the card's settings.
	ReasonSettingsUnknown = "SettingsUnknown"
	// ReasonCapExceeded applies while a container uses more VRAM than the cap that was set for it.
	ReasonCapExceeded = "CapExceeded"
)

// The reasons of ConditionClockStable while it is false.
const (
	ReasonPowerLimit       = "PowerLimit"
	ReasonThermal          = "Thermal"
	ReasonHardwareSlowdown = "HardwareSlowdown"
	ReasonCapped           = "Capped"
	ReasonOverCurrent      = "OverCurrent"
	ReasonUnexplained      = "Unexplained"
)

// The reasons of the events that Berth records on pods.
const (
	EventCapped               = "Capped"
	EventUncapped             = "Uncapped"
	EventStartedWithoutCard   = "StartedWithoutCard"
	EventOverBudget           = "OverBudget"
	EventCardChanged          = "CardChanged"
	EventCardReset            = "CardReset"
	EventSMsRoundedUp         = "SMsRoundedUp"
	EventSMsUnenforced        = "SMsUnenforced"
	EventGrantConflict        = "GrantConflict"
	EventDeviceRequestIgnored = "DeviceRequestIgnored"
	EventRightSized           = "RightSized"
	// EventNeighborOverBudget means that the pod's budget was not fully available, because a container of another pod
	// exceeded its own budget on the same card.
	EventNeighborOverBudget = "NeighborOverBudget"
)

// The WorkingSet's condition and its reasons.
const (
	// ConditionAdvised is true when there is a recommendation.
	ConditionAdvised = "Advised"

	ReasonMeasured       = "Measured"
	ReasonClipped        = "Clipped"
	ReasonTooLittleData  = "TooLittleData"
	ReasonNeverUnderLoad = "NeverUnderLoad"
	ReasonFillsBudget    = "FillsBudget"
)

// GPUPolicy conditions and their reasons.
const (
	// ConditionApplied is true when the policy is valid and matches a card.
	ConditionApplied = "Applied"

	ReasonCardsMatched    = "CardsMatched"
	ReasonNoCardsMatched  = "NoCardsMatched"
	ReasonInvalidSelector = "InvalidSelector"
	ReasonUnknownProfile  = "UnknownProfile"
)
