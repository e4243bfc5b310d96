package device

import (
	"context"

	"github.com/berth-sh/berth/pkg/core/size"
)

// BurstLimiter is a MemoryLimiter whose limit also protects a container's memory from eviction.
type BurstLimiter interface {
	// SetBurstLimit is SetMemoryLimit, except that only guaranteed is protected.
	SetBurstLimit(ctx context.Context, cgroup string, guaranteed, limit size.Bytes) error
}
