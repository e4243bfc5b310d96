package nri

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/nri/pkg/api"

	"github.com/berth-sh/berth/pkg/agent/containeredits"
)

const (
	driDir = "/dev/dri"

	// deviceNodeMode allows access by any user. A device node exists only in the container that it is injected into.
	deviceNodeMode = os.FileMode(0o666)
)

// buildAdjustment converts edits to an NRI adjustment of container.
func (p *plugin) buildAdjustment(container *api.Container, edits containeredits.Edits) (*api.ContainerAdjustment, error) {
	adjustment := &api.ContainerAdjustment{}
	adjustment.AddAnnotation(injectionAnnotation, formatInjectionAnnotation(container, edits.DeviceChecksum))
	for _, name := range slices.Sorted(maps.Keys(edits.Env)) {
		adjustment.AddEnv(name, edits.Env[name])
	}
	frameworkEnv := edits.PoolLimits.BuildFrameworkEnv(container.GetEnv())
	for _, name := range slices.Sorted(maps.Keys(frameworkEnv)) {
		adjustment.AddEnv(name, frameworkEnv[name])
	}
	for _, name := range edits.CDIDevices {
		adjustment.AddCDIDevice(&api.CDIDevice{Name: name})
	}
	if err := p.removeDeviceRequests(adjustment, container); err != nil {
		return nil, err
	}
	for _, node := range edits.DeviceNodes {
		adjustment.AddDevice(&api.LinuxDevice{
			Path:     node.Path,
			Type:     "c",
			Major:    node.Major,
			Minor:    node.Minor,
			FileMode: api.FileMode(deviceNodeMode),
		})
	}
	for destination, source := range edits.Mounts {
		adjustment.AddMount(newBindMount(source, destination, "rw"))
	}
	for _, destination := range slices.Sorted(maps.Keys(edits.ReadOnlyMounts)) {
		adjustment.AddMount(newReadOnlyMount(edits.ReadOnlyMounts[destination], destination))
	}
	for _, destination := range edits.ScratchDirs {
		adjustment.AddMount(newScratchMount(destination))
	}
	if len(edits.ByPathLinks) == 0 {
		return adjustment, nil
	}

	removeDRIMounts(adjustment, container)
	source, err := containeredits.CreateByPathSource(p.HostRoot, edits.ByPathLinks)
	if err != nil {
		return nil, fmt.Errorf("creating the by-path links: %w", err)
	}
	adjustment.AddMount(newBindMount(source, containeredits.ByPathDir, "ro"))
	return adjustment, nil
}

// newBindMount returns a bind mount. accessMode is "ro" or "rw".
func newBindMount(source, destination, accessMode string) *api.Mount {
	return &api.Mount{
		Destination: destination,
		Type:        "bind",
		Source:      source,
		Options:     []string{"bind", accessMode, "nosuid", "nodev", "noexec"},
	}
}

// newReadOnlyMount returns a read-only bind mount from which a library can be loaded.
func newReadOnlyMount(source, destination string) *api.Mount {
	return &api.Mount{
		Destination: destination,
		Type:        "bind",
		Source:      source,
		Options:     []string{"bind", "ro", "nosuid", "nodev"},
	}
}

// newScratchMount returns a tmpfs that every user may write to. Its pages are charged to the container.
func newScratchMount(destination string) *api.Mount {
	return &api.Mount{
		Destination: destination,
		Type:        "tmpfs",
		Source:      "tmpfs",
		Options:     []string{"nosuid", "nodev", "noexec", "mode=1777", "size=64m"},
	}
}

// removeDRIMounts removes the container's mounts at and below /dev/dri, except the one that is replaced. Many
// Helm charts mount the node's /dev/dri. Such a mount would expose every card, and the runtime would create the
// container's device nodes in the node's directory.
func removeDRIMounts(adjustment *api.ContainerAdjustment, container *api.Container) {
	for _, mount := range container.GetMounts() {
		path := filepath.Clean(mount.GetDestination())
		isInDRIDir := path == driDir || strings.HasPrefix(path, driDir+"/")
		if isInDRIDir && path != containeredits.ByPathDir {
			adjustment.RemoveMount(mount.GetDestination())
		}
	}
}
