package explain

import (
	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

// ReasonCode identifies why a pod does not fit a card. Programs match these strings, so they must not change.
type ReasonCode string

const (
	// CodeFits is the ReasonCode of a card whose node the pod fits.
	CodeFits ReasonCode = "Fits"
	// CodeNoCards is the ReasonCode of a pod for which there is no card to evaluate.
	CodeNoCards ReasonCode = "NoCards"
	// CodeCardNotSelected is the ReasonCode of a card that the pod's card selector excludes.
	CodeCardNotSelected ReasonCode = "CardNotSelected"
)

// Cause is a ReasonCode with its description.
type Cause struct {
	Code ReasonCode
	// Description is a clause with no values, which holds for every card that has the cause.
	Description string
}

// ListCauses returns the cause of every card rule, followed by that of every node rule.
func ListCauses() []Cause {
	var causes []Cause
	for reason := fit.Fits; reason <= fit.CardNotSelected; reason++ {
		causes = append(causes, getCardCause(reason))
	}
	for reason := fit.NodeInsufficientCPU; reason <= fit.NodeHasConflictingReplica; reason++ {
		causes = append(causes, getNodeCause(reason))
	}
	return causes
}

// selectCause returns the one cause to report for a card that may fail both a card rule and a node rule.
func selectCause(cardReason fit.Reason, nodeReason fit.NodeReason) Cause {
	if isNodeTheCause(cardReason, nodeReason) {
		return getNodeCause(nodeReason)
	}
	return getCardCause(cardReason)
}

// isNodeTheCause reports whether nodeReason is to be reported instead of cardReason. If both rules fail, the cause is
// the one that freeing capacity would not resolve.
func isNodeTheCause(cardReason fit.Reason, nodeReason fit.NodeReason) bool {
	switch {
	case nodeReason == fit.NodeFits:
		return false
	case cardReason == fit.Fits || nodeReason == fit.NodeNotSelected:
		return true
	default:
		return nodeReason.IsUnresolvable() && !cardReason.IsCardUnsuitable()
	}
}

func getCardCause(reason fit.Reason) Cause {
	switch reason {
	case fit.Fits:
		return Cause{Code: CodeFits, Description: "the pod fits the node"}
	case fit.InsufficientVRAM:
		return Cause{Code: "InsufficientVRAM", Description: "too little VRAM is free"}
	case fit.SlicesOccupied:
		return Cause{Code: "SlicesOccupied", Description: "no placement of the MIG profile is free"}
	case fit.InstanceLimit:
		return Cause{Code: "InstanceLimit", Description: "no further instance of the MIG profile is allowed"}
	case fit.PowerBudgetExceeded:
		return Cause{Code: "PowerBudgetExceeded", Description: "the power budget would be exceeded"}
	case fit.InsufficientFreeSMs:
		return Cause{Code: "InsufficientFreeSMs", Description: "too few contiguous SMs are free"}
	case fit.PowerBudgetUnknown:
		return Cause{Code: "PowerBudgetUnknown", Description: "the power budget is unknown"}
	case fit.TenantLimit:
		return Cause{Code: "TenantLimit", Description: "the tenant limit is reached"}
	case fit.ComputeIsolationConflict:
		return Cause{Code: "ComputeIsolationConflict", Description: "a deadline-bound pod would share its SMs"}
	case fit.MemoryIsolationConflict:
		return Cause{Code: "MemoryIsolationConflict", Description: "a deadline-bound pod would share memory with a memory-bound pod"}
	case fit.ClockThrottled:
		return Cause{Code: "ClockThrottled", Description: "the clock is throttled"}
	case fit.CardNotEmpty:
		return Cause{Code: "CardNotEmpty", Description: "the card is not empty"}
	case fit.ExclusivelyAllocated:
		return Cause{Code: "ExclusivelyAllocated", Description: "another container has the whole card"}
	case fit.MemoryRequestTooSmall:
		return Cause{Code: "MemoryRequestTooSmall", Description: "the pod's memory request does not cover its budget"}
	case fit.QuotaExceeded:
		return Cause{Code: "QuotaExceeded", Description: "the namespace's ResourceQuota would be exceeded"}
	case fit.WorkloadExcluded:
		return Cause{Code: "WorkloadExcluded", Description: "the workload is excluded after clock throttling"}
	case fit.UngrantedUseConflict:
		return Cause{Code: "UngrantedUseConflict", Description: "processes without a grant use the card"}
	case fit.CardCordoned:
		return Cause{Code: "CardCordoned", Description: "the card is cordoned"}
	case fit.CardNotReady:
		return Cause{Code: "CardNotReady", Description: "the card is not Ready"}
	case fit.IsolationRequired:
		return Cause{Code: "IsolationRequired", Description: "the deadline-bound pod would not be isolated"}
	case fit.CardModelMismatch:
		return Cause{Code: "CardModelMismatch", Description: "the node's free cards differ in model or vendor"}
	case fit.CardAlreadyUsed:
		return Cause{Code: "CardAlreadyUsed", Description: "too few of the node's cards have capacity"}
	case fit.InterconnectTooLow:
		return Cause{Code: "InterconnectTooLow", Description: "too few free cards have the required interconnect"}
	case fit.TooFewCards:
		return Cause{Code: "TooFewCards", Description: "the node has too few cards"}
	case fit.NoPeerAccess:
		return Cause{Code: "NoPeerAccess", Description: "MIG instances have no peer access"}
	case fit.ProfileNotAllowed:
		return Cause{Code: "ProfileNotAllowed", Description: "no allowed MIG profile suits the request"}
	case fit.CardTooSmall:
		return Cause{Code: "CardTooSmall", Description: "the request exceeds what the empty card can grant"}
	case fit.BurstingUnsupported:
		return Cause{Code: "BurstingUnsupported", Description: "bursting is not supported"}
	case fit.TooFewSMs:
		return Cause{Code: "TooFewSMs", Description: "the card has too few SMs"}
	case fit.SMPartitionsUnsupported:
		return Cause{Code: "SMPartitionsUnsupported", Description: "SM partitions are not supported"}
	case fit.ProfileNotFound:
		return Cause{Code: "ProfileNotFound", Description: "the MIG profile does not exist"}
	case fit.NotInMIGMode:
		return Cause{Code: "NotInMIGMode", Description: "the card is not in MIG mode"}
	case fit.CardNotSelected:
		return Cause{Code: CodeCardNotSelected, Description: "the pod's card selector does not match"}
	default:
		return Cause{}
	}
}

func getNodeCause(reason fit.NodeReason) Cause {
	switch reason {
	case fit.NodeInsufficientCPU:
		return Cause{Code: "NodeInsufficientCPU", Description: "too little of the node's CPU is free"}
	case fit.NodeInsufficientMemory:
		return Cause{Code: "NodeInsufficientMemory", Description: "too little of the node's RAM is free"}
	case fit.NodeTooManyPods:
		return Cause{Code: "NodeTooManyPods", Description: "the node has reached its pod limit"}
	case fit.NodeNotFound:
		return Cause{Code: "NodeNotFound", Description: "the node does not exist"}
	case fit.NodeCordoned:
		return Cause{Code: "NodeCordoned", Description: "the node is cordoned"}
	case fit.NodeTainted:
		return Cause{Code: "NodeTainted", Description: "the node has a taint that the pod does not tolerate"}
	case fit.NodeCPUTooSmall:
		return Cause{Code: "NodeCPUTooSmall", Description: "the pod requests more CPU than the node can allocate"}
	case fit.NodeMemoryTooSmall:
		return Cause{Code: "NodeMemoryTooSmall", Description: "the pod requests more RAM than the node can allocate"}
	case fit.NodeNotSelected:
		return Cause{Code: "NodeNotSelected", Description: "the pod's nodeSelector or node affinity does not match"}
	case fit.NodeHasConflictingReplica:
		return Cause{Code: "NodeHasConflictingReplica", Description: "the node has a replica that conflicts with the pod"}
	default:
		return Cause{}
	}
}
