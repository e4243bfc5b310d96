package explain

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
)

// ClaimState is how a claim affects the scheduling of a pod that uses it.
type ClaimState uint8

const (
	// ClaimUsable is a claim that is bound, or will be once the pod has a node.
	ClaimUsable ClaimState = iota
	// ClaimProvisioning is a claim with a selected node. The scheduler waits for the volume before it binds the pod.
	ClaimProvisioning
	// ClaimMissing is a claim that does not exist.
	ClaimMissing
	// ClaimTerminating is a claim that is being deleted.
	ClaimTerminating
	// ClaimUnbound is a claim that must be bound to a volume before the pod can be scheduled.
	ClaimUnbound
	// ClaimUnreadable is a claim that the user is not allowed to read.
	ClaimUnreadable
)

// Claim is a PersistentVolumeClaim or ResourceClaim of a pod.
type Claim struct {
	Kind  string
	Name  string
	State ClaimState
}

// ClassifyVolumeClaim applies the rules of kube-scheduler's VolumeBinding plugin. The class may be nil.
func ClassifyVolumeClaim(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) ClaimState {
	waitsForConsumer := class != nil && class.VolumeBindingMode != nil &&
		*class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
	switch {
	case claim.DeletionTimestamp != nil:
		return ClaimTerminating
	case claim.Status.Phase == corev1.ClaimLost:
		return ClaimUnbound
	case claim.Spec.VolumeName != "" && claim.Annotations[volume.AnnBindCompleted] != "":
		return ClaimUsable
	case claim.Annotations[volume.AnnSelectedNode] != "":
		return ClaimProvisioning
	case waitsForConsumer && claim.Spec.VolumeName == "":
		return ClaimUsable
	default:
		return ClaimUnbound
	}
}

// DescribeBlockingClaim describes the first claim that prevents scheduling on every node, or whose state is unknown.
// It returns "" if there is none.
func DescribeBlockingClaim(claims []Claim) string {
	for _, claim := range claims {
		switch claim.State {
		case ClaimMissing:
			return fmt.Sprintf("%s %q does not exist", claim.Kind, claim.Name)
		case ClaimTerminating:
			return fmt.Sprintf("%s %q is being deleted", claim.Kind, claim.Name)
		case ClaimUnbound:
			return fmt.Sprintf("%s %q is not bound to a volume", claim.Kind, claim.Name)
		case ClaimUnreadable:
			return fmt.Sprintf("the state of %s %q is unknown, because you are not allowed to read it", claim.Kind, claim.Name)
		case ClaimUsable, ClaimProvisioning:
			continue
		}
	}
	return ""
}
