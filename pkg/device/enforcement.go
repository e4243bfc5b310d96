package device

import (
	"context"

	"github.com/berth-sh/berth/pkg/core/size"
)

// VRAMPoller is a Device whose total VRAM usage is cheap enough to read many times a second.
type VRAMPoller interface {
	// ReadUsedVRAM returns the VRAM that all processes use together. The result may include a constant overhead of the
	// driver, so only the difference between two results is meaningful.
	ReadUsedVRAM(ctx context.Context) (size.Bytes, error)
	// ListClientsWithoutLoad is UsageReader.ListClients without Client.Load. A call does not affect the load that
	// ListClients reports.
	ListClientsWithoutLoad(ctx context.Context) ([]Client, error)
}

// RAMUsageReader is a Device that spills to system RAM which the kernel charges to no cgroup.
type RAMUsageReader interface {
	// ReadRAMUsage returns the RAM limits that a container's spill must fit in. cgroup is in the format of cgroupsPath
	// in an OCI runtime spec.
	ReadRAMUsage(ctx context.Context, cgroup string) (container, pod RAMUsage)
}

// RAMUsage is the state of one cgroup's memory controller.
type RAMUsage struct {
	// Limit is 0 if the cgroup has no memory limit, or if the limit is unknown.
	Limit size.Bytes
	// Unreclaimable is the charged memory that the kernel cannot free without swap.
	Unreclaimable size.Bytes
}
