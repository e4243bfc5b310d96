package device

import (
	"context"

	"github.com/berth-sh/berth/pkg/core/size"
)

// UsageReader is a Device that reports its usage by process.
type UsageReader interface {
	// ListClients returns the clients of the card. One process may have several.
	ListClients(ctx context.Context) ([]Client, error)
}

// CgroupUsageReader is a Device whose VRAM the kernel accounts by cgroup.
type CgroupUsageReader interface {
	// ReadCgroupUsage returns the current and peak VRAM usage of cgroup, which is in the format of cgroupsPath in an
	// OCI runtime spec. An unknown value is zero.
	ReadCgroupUsage(ctx context.Context, cgroup string) (current, peak size.Bytes)
}

// Process is a process on the node.
type Process struct {
	PID     int
	Command string
	// ContainerID is empty if the process does not run in a container.
	ContainerID string
}

// Client is a connection of a process to a card, with its resource usage.
type Client struct {
	Process
	// VRAM is the resident device memory of the client.
	VRAM size.Bytes
	// SharedVRAM is the part of VRAM that other clients report too.
	SharedVRAM size.Bytes
	// SystemRAM is the size of the client's buffers in system memory, which grows when the client spills.
	SystemRAM size.Bytes
	// Load is the utilization since the previous reading, or nil if the driver does not report it.
	Load *Load
}

// Engine is a class of GPU engines.
type Engine uint8

// The engine classes, which are the indexes of Load.
const (
	EngineCompute Engine = iota
	EngineRender
	EngineMedia
	EngineCopy

	engineCount = iota
)

// String returns the name of the engine class, as used in metric labels.
func (e Engine) String() string {
	names := [engineCount]string{
		EngineCompute: "compute",
		EngineRender:  "render",
		EngineMedia:   "media",
		EngineCopy:    "copy",
	}
	return names[e]
}

// Load is the utilization of each Engine, from 0 to 1.
type Load [engineCount]float64
