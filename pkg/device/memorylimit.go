package device

import (
	"context"
	"errors"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// ErrMemoryLimitUnsupported indicates that a card or its driver has no hard VRAM limit by design, as opposed to a
// misconfiguration of the node. Drivers wrap the error after a subject, as in "the i915 driver %w".
var ErrMemoryLimitUnsupported = errors.New("cannot limit a container's memory")

// MemoryLimiter is a Device that may be able to limit the VRAM of a container. Each cgroup parameter is in the format
// of cgroupsPath in an OCI runtime spec.
type MemoryLimiter interface {
	// DetectCapKind returns the kind of cap that SetMemoryLimit applies, or an error that says why there is none.
	DetectCapKind(ctx context.Context) (v1alpha1.CapKind, error)
	// SetMemoryLimit sets the limit of cgroup and reads it back. The method must be idempotent, because the agent
	// calls it periodically to restore a limit that was lost.
	SetMemoryLimit(ctx context.Context, cgroup string, limit size.Bytes) error
	// RemoveMemoryLimit reverts SetMemoryLimit. A cgroup that no longer exists is not an error.
	RemoveMemoryLimit(ctx context.Context, cgroup string) error
}
