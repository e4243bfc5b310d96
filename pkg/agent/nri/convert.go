package nri

import (
	"slices"
	"strings"

	"github.com/containerd/nri/pkg/api"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
)

// injectionAnnotation marks the containers that the plugin has adjusted. Its value is the container's ID, a space, and
// the device checksum. The ID prevents a pod from forging the mark, because CRI-O copies a pod's annotations to its
// containers.
//
// Running containers carry the annotation, so its name and format must not change. Otherwise an upgraded agent stops
// every container that has a grant.
const injectionAnnotation = "berth.sh/handed-over"

func formatInjectionAnnotation(container *api.Container, deviceChecksum string) string {
	return container.GetId() + " " + deviceChecksum
}

// parseInjectionAnnotation returns the device checksum of container, and whether the plugin has adjusted container.
func parseInjectionAnnotation(container *api.Container) (deviceChecksum string, isInjected bool) {
	deviceChecksum, isInjected = strings.CutPrefix(container.GetAnnotations()[injectionAnnotation], container.GetId()+" ")
	if !isInjected {
		return "", false
	}
	return deviceChecksum, true
}

// convertSandbox returns the pod of sandbox, and whether the pod has a valid grant.
func convertSandbox(sandbox *api.PodSandbox) (pod model.Pod, hasGrant bool) {
	podUID := types.UID(sandbox.GetUid())
	record, err := grant.ParseRecord(podUID, sandbox.GetAnnotations())
	record.PodUID = podUID
	pod = model.Pod{
		Namespace: sandbox.GetNamespace(),
		Name:      sandbox.GetName(),
		SandboxID: sandbox.GetId(),
		Record:    record,
	}
	return pod, err == nil
}

func convertContainer(container *api.Container) model.Container {
	deviceChecksum, _ := parseInjectionAnnotation(container)
	return model.Container{
		ID:             container.GetId(),
		Name:           container.GetName(),
		Cgroup:         container.GetLinux().GetCgroupsPath(),
		DeviceChecksum: deviceChecksum,
		HasLibraryCap: slices.ContainsFunc(container.GetMounts(), func(mount *api.Mount) bool {
			return mount.GetDestination() == model.LibraryCapPath
		}),
	}
}

// isMissingDeviceInjection reports whether container needed the plugin's adjustment, but was created while the plugin
// was disconnected. Such a container lacks its card, or NVIDIA's runtime may have given it cards that it was not
// granted.
func isMissingDeviceInjection(pod model.Pod, container *api.Container) bool {
	_, isInjected := parseInjectionAnnotation(container)
	if isInjected || len(pod.Record.Grants) == 0 {
		return false
	}
	hasGrants := len(pod.Grants(container.GetName())) > 0
	return hasGrants || hasDeviceRequest(container)
}
