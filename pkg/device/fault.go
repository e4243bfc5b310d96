package device

import (
	"context"
	"errors"
	"io"
)

// ErrResetBlocked indicates that Resetter.Reset has not attempted the reset, because the driver is still in use.
var ErrResetBlocked = errors.New("the card cannot be reset")

// Fault is the error that Device.ReadHardware returns when the driver has declared the card faulty. An application
// error or an out-of-memory condition is never a Fault.
type Fault struct {
	// Cause describes the fault.
	Cause string
	// ResetMethods are the methods that the driver recommends, least disruptive first. If there are none, recovery
	// requires an administrator.
	ResetMethods []ResetMethod
	// IsDeferrable is true if the work that is running on the card can safely continue. Only a DrainChecker returns
	// such a Fault.
	IsDeferrable bool
}

// Error implements error.
func (f *Fault) Error() string { return f.Cause }

// ResetMethod is a way to reset a card.
type ResetMethod string

const (
	// ResetMethodRebind unbinds the card from its kernel driver and binds it again.
	ResetMethodRebind ResetMethod = "rebind"
	// ResetMethodBus resets the PCI device between the unbind and the bind.
	ResetMethodBus ResetMethod = "bus-reset"
	// ResetMethodGPU runs nvidia-smi --gpu-reset.
	ResetMethodGPU ResetMethod = "gpu-reset"
)

// Resetter is a Device that can be recovered from a Fault.
type Resetter interface {
	// ListProcesses returns every process that has the card open. The method works on a faulty card.
	ListProcesses(ctx context.Context) ([]Process, error)
	// Reset resets the card, which no process may have open.
	Reset(ctx context.Context, method ResetMethod) error
}

// DrainChecker is a Device that may have to reject new containers while its running containers continue.
type DrainChecker interface {
	// CheckDrain returns the reason why a card that responds must get no new containers, or nil. The reason is either a
	// deferrable Fault or maintenance of the driver.
	CheckDrain(ctx context.Context) error
}

// CrashDumper is a Device whose driver may keep a crash dump.
type CrashDumper interface {
	// OpenCrashDump opens the dump. The error wraps fs.ErrNotExist if there is none.
	OpenCrashDump() (io.ReadCloser, error)
}

// FaultWatcher is a Driver that receives fault events.
type FaultWatcher interface {
	// WatchFaults calls notify whenever a card may have a new Fault. The method blocks until ctx is done.
	WatchFaults(ctx context.Context, notify func()) error
}
