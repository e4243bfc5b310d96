package nri

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/nri/pkg/api"
	"github.com/google/renameio/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/containeredits"
	"github.com/berth-sh/berth/pkg/agent/model"
)

// NVIDIA's container runtime wraps runc, and reads a container's device requests from the OCI spec when the container
// is created. That is after NRI's adjustments, so an adjustment can remove the requests. The forms of a request are
// those of VisibleDevices in the Container Toolkit's package internal/config/image.
const (
	// An image that sets envCUDAVersion, but neither envRequireCUDA nor NVIDIA_VISIBLE_DEVICES, requests every card.
	envCUDAVersion = "CUDA_VERSION"
	envRequireCUDA = "NVIDIA_REQUIRE_CUDA"
	// driverOnlyRequest is the value of NVIDIA_VISIBLE_DEVICES that requests the driver's libraries without any card.
	driverOnlyRequest = "none"

	// A mount of /dev/null below requestMountDir requests the device that the rest of its path names.
	requestMountDir = "/var/run/nvidia-container-devices"
	// imexRequestMountDir has the requests for IMEX channels, which are not cards.
	imexRequestMountDir = requestMountDir + "/imex/"

	// The prefixes of the annotations that request CDI devices. The GPU Operator configures the second.
	cdiAnnotationPrefix       = "cdi.k8s.io/"
	nvidiaCDIAnnotationPrefix = "nvidia.cdi.k8s.io/"
	nvidiaCDIVendor           = "nvidia.com/"
)

const (
	// voidCDIDevice is a CDI device whose only effect is to disable device injection by NVIDIA's container runtime.
	voidCDIDevice = "berth.sh/env=void"
	voidSpecPath  = "/run/cdi/berth-env.json"
	voidSpec      = `{"cdiVersion":"0.3.0","kind":"berth.sh/env","devices":[{"name":"void","containerEdits":{"env":["` +
		containeredits.EnvVisibleDevices + "=" + containeredits.NoVisibleDevices + `"]}}]}`
)

// adjustUngrantedContainer returns the adjustment that keeps a container of a pod without a grant from getting NVIDIA
// cards, or nil if the container needs none. It cannot fail, because such a container must always start.
func (p *plugin) adjustUngrantedContainer(pod model.Pod, container *api.Container) *api.ContainerAdjustment {
	if !p.Agent.RequiresGrant(pod.Namespace) || !hasDeviceRequest(container) {
		return nil
	}
	adjustment := &api.ContainerAdjustment{}
	adjustment.AddEnv(containeredits.EnvVisibleDevices, containeredits.NoVisibleDevices)
	if err := p.removeDeviceRequests(adjustment, container); err != nil {
		p.Logger.Error(err, "Failed to remove the NVIDIA device requests of a container without a grant",
			"pod", pod.NamespacedName, "container", container.GetName())
		return adjustment
	}
	p.Agent.RecordEvent(model.PodEvent{
		Pod:    pod.NamespacedName,
		PodUID: pod.Record.PodUID,
		Type:   corev1.EventTypeWarning,
		Reason: v1alpha1.EventDeviceRequestIgnored,
		Message: fmt.Sprintf("Container %q starts without the NVIDIA cards that its image or pod requests, because the pod has no grant. "+
			"To use a card, set a limit on %s. To run without one, set %s=%s",
			container.GetName(), v1alpha1.ResourceVRAM, containeredits.EnvVisibleDevices, containeredits.NoVisibleDevices),
	})
	return adjustment
}

// removeDeviceRequests makes adjustment, which sets NVIDIA_VISIBLE_DEVICES to void, remove every request of container to
// NVIDIA's container runtime. After an error, adjustment is valid but leaves the pod's value of the variable in effect.
func (p *plugin) removeDeviceRequests(adjustment *api.ContainerAdjustment, container *api.Container) error {
	for _, key := range listRequestAnnotations(container) {
		adjustment.RemoveAnnotation(key)
	}
	for _, destination := range listRequestMounts(container) {
		adjustment.RemoveMount(destination)
	}
	// Without the removal, the runtime rejects the container if an earlier plugin has also set the variable.
	adjustment.RemoveEnv(containeredits.EnvVisibleDevices)

	// If both the image and the pod set the variable, the runtime keeps both values and NRI replaces only the first.
	// CDI edits are applied last, and override both.
	if len(listEnvValues(container, containeredits.EnvVisibleDevices)) <= 1 {
		return nil
	}
	if err := p.ensureVoidSpec(); err != nil {
		return fmt.Errorf("the container would also get other cards, "+
			"because both its image and its pod set %s; remove it from the pod (%w)", containeredits.EnvVisibleDevices, err)
	}
	adjustment.AddCDIDevice(&api.CDIDevice{Name: voidCDIDevice})
	return nil
}

// ensureVoidSpec writes the CDI specification of voidCDIDevice, unless the file exists.
func (p *plugin) ensureVoidSpec() error {
	if !p.runtime.InjectsCDI {
		return fmt.Errorf("%s cannot override both values", p.runtime.Name)
	}
	path := p.resolvePath(voidSpecPath)
	if content, err := os.ReadFile(path); err == nil && string(content) == voidSpec {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return fmt.Errorf("creating the CDI directory: %w", err)
	}
	if err := renameio.WriteFile(path, []byte(voidSpec), 0o644, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return fmt.Errorf("writing the CDI specification: %w", err)
	}
	return nil
}

// hasDeviceRequest reports whether NVIDIA's container runtime may inject a card into container.
func hasDeviceRequest(container *api.Container) bool {
	return hasEnvRequest(container) || len(listRequestAnnotations(container)) > 0 || len(listRequestMounts(container)) > 0
}

func hasEnvRequest(container *api.Container) bool {
	values := listEnvValues(container, containeredits.EnvVisibleDevices)
	if len(values) == 0 {
		return getEnvValue(container, envCUDAVersion) != "" && getEnvValue(container, envRequireCUDA) == ""
	}
	value := values[len(values)-1]
	return !slices.Contains([]string{"", containeredits.NoVisibleDevices, driverOnlyRequest}, value)
}

func listRequestAnnotations(container *api.Container) []string {
	var keys []string
	for key, value := range container.GetAnnotations() {
		isCDIRequest := strings.HasPrefix(key, cdiAnnotationPrefix) || strings.HasPrefix(key, nvidiaCDIAnnotationPrefix)
		// NVIDIA's runtime completes a device name that has no vendor, such as "all".
		isForOtherVendor := !strings.Contains(value, nvidiaCDIVendor) && strings.Count(value, "=") > strings.Count(value, ",")
		if isCDIRequest && !isForOtherVendor {
			keys = append(keys, key)
		}
	}
	return keys
}

func listRequestMounts(container *api.Container) []string {
	var destinations []string
	for _, mount := range container.GetMounts() {
		path := filepath.Clean(mount.GetDestination())
		isRequest := filepath.Clean(mount.GetSource()) == os.DevNull && strings.HasPrefix(path, requestMountDir)
		if isRequest && !strings.HasPrefix(path, imexRequestMountDir) {
			destinations = append(destinations, mount.GetDestination())
		}
	}
	return destinations
}

// getEnvValue returns the value of an environment variable that is in effect, which is the last one.
func getEnvValue(container *api.Container, name string) string {
	values := listEnvValues(container, name)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// listEnvValues returns every value of an environment variable. There are two if both the image and the pod set it.
func listEnvValues(container *api.Container, name string) []string {
	var values []string
	for _, variable := range container.GetEnv() {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			values = append(values, value)
		}
	}
	return values
}
