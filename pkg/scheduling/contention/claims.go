package contention

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/pkg/core/request"
)

// MayUseClaims reports whether pod may be allocated a DRA device. That is true if pod has ResourceClaims, or if it
// requests an extended resource, since a scheduler may create a ResourceClaim for such a request.
func MayUseClaims(pod *corev1.Pod) bool {
	if len(pod.Spec.ResourceClaims) > 0 {
		return true
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for index := range containers {
			for name := range containers[index].Resources.Limits {
				isExtendedResource := strings.Contains(string(name), "/")
				if isExtendedResource && !request.IsBerthResource(name) {
					return true
				}
			}
		}
	}
	return false
}

// DeviceConflict is a DRA device that is allocated to two ResourceClaims, of which at least one needs it exclusively.
type DeviceConflict struct {
	// Device is driver/pool/device.
	Device string
	// Other is the second claim.
	Other *resourcev1.ResourceClaim
}

// FindDeviceConflict returns the first device of claim that is also allocated to another of allClaims.
func FindDeviceConflict(claim *resourcev1.ResourceClaim, allClaims []resourcev1.ResourceClaim) (DeviceConflict, bool) {
	for index := range allClaims {
		other := &allClaims[index]
		if other.UID == claim.UID {
			continue
		}
		for _, result := range listAllocatedDevices(claim) {
			for _, otherResult := range listAllocatedDevices(other) {
				if isConflict(&result, &otherResult) {
					return DeviceConflict{Device: result.Driver + "/" + result.Pool + "/" + result.Device, Other: other}, true
				}
			}
		}
	}
	return DeviceConflict{}, false
}

func listAllocatedDevices(claim *resourcev1.ResourceClaim) []resourcev1.DeviceRequestAllocationResult {
	if claim.Status.Allocation == nil {
		return nil
	}
	return claim.Status.Allocation.Devices.Results
}

// isConflict reports whether a and b allocate the same device, and may not both use it. Admin access never conflicts,
// nor do two shares of a device that allows multiple allocations.
func isConflict(a, b *resourcev1.DeviceRequestAllocationResult) bool {
	if a.Device != b.Device || a.Pool != b.Pool || a.Driver != b.Driver {
		return false
	}
	hasAdminAccess := ptr.Deref(a.AdminAccess, false) || ptr.Deref(b.AdminAccess, false)
	isShared := a.ShareID != nil && b.ShareID != nil
	return !hasAdminAccess && !isShared
}
