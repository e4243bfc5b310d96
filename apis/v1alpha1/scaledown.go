package v1alpha1

const (
	// TaintScaleDown keeps new pods off a node that scale-down has emptied. Its effect is PreferNoSchedule.
	TaintScaleDown = Prefix + "scale-down"
	// AnnotationProtection on a node lists, separated by commas, the keys of the annotations that the scheduler has added
	// to keep autoscalers from removing the node. The scheduler removes no others.
	AnnotationProtection = Prefix + "autoscaler-protection"
)

// The GPUNodePool condition of scale-down, and its reasons.
const (
	// ConditionAbleToScaleDown is false while an underused node cannot be emptied. Only a pool with spec.scaleDown has it.
	ConditionAbleToScaleDown = "AbleToScaleDown"

	ReasonNoUnderusedNode = "NoUnderusedNode"
	ReasonWaitingForDelay = "WaitingForDelay"
	ReasonDraining        = "Draining"
	ReasonAwaitingRemoval = "AwaitingRemoval"
	ReasonNodesNeeded     = "NodesNeeded"
	ReasonMinNodesReached = "MinNodesReached"
	ReasonDrainBlocked    = "DrainBlocked"
)
