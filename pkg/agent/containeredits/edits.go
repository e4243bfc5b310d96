// Package containeredits computes the devices, mounts and environment variables that are injected into a container, and
// detects containers whose injected devices have become stale. The term is from the Container Device Interface (CDI).
package containeredits

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

// The environment variables and paths that describe a container's grants to its processes.
const (
	// EnvBytes is the container's total budget on all its cards.
	EnvBytes = "BERTH_VRAM_BYTES"
	// EnvFraction is the container's budget as a fraction of the VRAM that is visible to it. With several cards it is
	// the smallest such fraction.
	EnvFraction = "BERTH_VRAM_FRACTION"
	// EnvPoolFraction is the part of EnvFraction that a program may allocate, after leaving space for its context.
	EnvPoolFraction = "BERTH_VRAM_POOL_FRACTION"
	// EnvCards is the comma-separated list of the container's GPUCards.
	EnvCards = "BERTH_CARDS"
	// EnvSMStart is the index of the first SM of the container's SM partition.
	EnvSMStart = "BERTH_SM_START"
	// EnvSMCount is the number of SMs in the partition.
	EnvSMCount = "BERTH_SM_COUNT"
	// EnvSMMechanism is the v1alpha1.SMMechanism that confines the container to the partition.
	EnvSMMechanism = "BERTH_SM_MECHANISM"
	// RenderPath is a fixed path for the render node of the container's first card, for programs that store a path.
	RenderPath = "/dev/dri/berth-render"
)

const (
	// EnvVisibleDevices makes NVIDIA's container runtime inject GPUs, regardless of any grant.
	EnvVisibleDevices = "NVIDIA_VISIBLE_DEVICES"
	// NoVisibleDevices is the value of EnvVisibleDevices that disables this injection.
	NoVisibleDevices = "void"
)

// Edits are the changes to one container.
type Edits struct {
	Env         map[string]string
	DeviceNodes []device.Node
	// ByPathLinks maps each link in /dev/dri/by-path to its target.
	ByPathLinks map[string]string
	// CDIDevices are fully qualified CDI device names.
	CDIDevices []string
	// Mounts maps a path in the container to a directory on the node.
	Mounts map[string]string
	// ReadOnlyMounts maps a path in the container to a file or directory on the node.
	ReadOnlyMounts map[string]string
	// ScratchDirs are paths in the container that get an empty tmpfs.
	ScratchDirs []string
	// PoolLimits provide the variables that are added only if the container does not set them.
	PoolLimits PoolLimits
	// DeviceChecksum is the value for model.Container.DeviceChecksum.
	DeviceChecksum string
}

// preparedGrant is a grant together with the driver's data for injecting it.
type preparedGrant struct {
	grant  grant.Grant
	access device.Access
	// visibleVRAM is the total memory that the device reports inside the container.
	visibleVRAM size.Bytes
	// smMechanism is the mechanism that is in force for the grant's SM partition, and smAccess is what it needs.
	smMechanism v1alpha1.SMMechanism
	smAccess    device.Access
}

// buildEdits returns the edits for a container of a tenant. preparedGrants is empty if only other containers of the pod
// have grants.
func buildEdits(preparedGrants []preparedGrant) Edits {
	edits := Edits{
		Env:         map[string]string{EnvVisibleDevices: NoVisibleDevices},
		ByPathLinks: map[string]string{},
	}
	if len(preparedGrants) == 0 {
		return edits
	}

	var totalBudget size.Bytes
	var cardNames []string
	var checksums []string
	for i := range preparedGrants {
		prepared := &preparedGrants[i]
		totalBudget += prepared.grant.VRAM
		cardNames = append(cardNames, prepared.grant.Card)
		checksums = append(checksums, model.ComputeDeviceChecksum(prepared.access))

		edits.DeviceNodes = append(edits.DeviceNodes, prepared.access.Nodes...)
		edits.CDIDevices = append(edits.CDIDevices, prepared.access.CDIDevices...)
		maps.Copy(edits.ByPathLinks, prepared.access.ByPathLinks)
		if prepared.grant.SMs.Count > 0 {
			edits.addSMPartition(prepared)
		}
	}
	if renderNode, exists := findFirstRenderNode(preparedGrants); exists {
		renderNode.Path = RenderPath
		edits.DeviceNodes = append(edits.DeviceNodes, renderNode)
	}
	edits.Env[EnvBytes] = strconv.FormatInt(int64(totalBudget), 10)
	edits.Env[EnvFraction] = formatMinFraction(preparedGrants)
	edits.Env[EnvPoolFraction] = formatFraction(computePoolLimits(preparedGrants).Guaranteed.Fraction)
	edits.Env[EnvCards] = strings.Join(slices.Compact(cardNames), ",")
	edits.DeviceChecksum = strings.Join(checksums, model.ChecksumSeparator)
	return edits
}

func (e *Edits) addSMPartition(prepared *preparedGrant) {
	e.Env[EnvSMStart] = strconv.Itoa(int(prepared.grant.SMs.Start))
	e.Env[EnvSMCount] = strconv.Itoa(int(prepared.grant.SMs.Count))
	e.Env[EnvSMMechanism] = string(prepared.smMechanism)
	maps.Copy(e.Env, prepared.smAccess.Env)
	e.Mounts = prepared.smAccess.Mounts
}

func (e *Edits) addLibraryCap(injection *model.LibraryInjection) {
	maps.Copy(e.Env, injection.Env)
	if e.ReadOnlyMounts == nil {
		e.ReadOnlyMounts = map[string]string{}
	}
	maps.Copy(e.ReadOnlyMounts, injection.ReadOnlyMounts)
	e.ScratchDirs = append(e.ScratchDirs, injection.ScratchDir)
}

func findFirstRenderNode(preparedGrants []preparedGrant) (node device.Node, exists bool) {
	for i := range preparedGrants {
		access := &preparedGrants[i].access
		for _, node := range access.Nodes {
			if node.Path == access.RenderNode {
				return node, true
			}
		}
	}
	return device.Node{}, false
}

// formatMinFraction returns the value of EnvFraction.
func formatMinFraction(preparedGrants []preparedGrant) string {
	fraction := 1.0
	for i := range preparedGrants {
		if prepared := &preparedGrants[i]; prepared.visibleVRAM > 0 {
			fraction = min(fraction, float64(prepared.grant.VRAM)/float64(prepared.visibleVRAM))
		}
	}
	return formatFraction(fraction)
}

// formatFraction rounds down to six decimal places, so that a program that allocates the result stays within fraction.
func formatFraction(fraction float64) string {
	return strconv.FormatFloat(math.Floor(fraction*1e6)/1e6, 'f', -1, 64)
}
