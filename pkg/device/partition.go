package device

import (
	"context"
	"errors"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// Errors that a MIGManager returns.
var (
	ErrMIGDisabled          = errors.New("the card is not in MIG mode")
	ErrIllegalPlacement     = errors.New("the card does not support the placement")
	ErrPlacementUnavailable = errors.New("the placement is occupied, or the profile is at its instance limit")
	ErrInstanceNotFound     = errors.New("no such instance")
	ErrInstanceInUse        = errors.New("the instance is in use")
	// ErrPartiallyCreated is the only error of CreateInstance after which the card has a new GPU instance.
	ErrPartiallyCreated = errors.New("the instance is partially created")
)

// MIGManager is a Device that can be divided into MIG instances.
type MIGManager interface {
	// ListInstances returns the instances that exist on the card.
	ListInstances(ctx context.Context) ([]Instance, error)
	// CreateInstance creates an instance at exactly the given placement.
	CreateInstance(ctx context.Context, instance v1alpha1.MIGInstance) error
	// DestroyInstance destroys the instance at the given placement.
	DestroyInstance(ctx context.Context, instance v1alpha1.MIGInstance) error
	// PrepareInstanceAccess returns what a container needs to use instance. The first call for each instance may be
	// slow.
	PrepareInstanceAccess(ctx context.Context, instance Instance) (Access, error)
}

// Instance is a MIG instance that exists on a card.
type Instance struct {
	v1alpha1.MIGInstance
	// ID is the UUID of the MIG device. ID is empty if a container cannot use the whole instance, because the
	// instance is partially created or is divided into several compute instances.
	ID string
	// Busy is true if a process uses the instance.
	Busy bool
}

// SMPartitioner is a Device whose driver may be able to confine containers to partitions of its streaming
// multiprocessors (SMs).
type SMPartitioner interface {
	// SyncSMPartitions creates the desired partitions and removes all others. The map has an entry for each partition
	// that exists afterwards, even if the error, which covers the remaining ones, is not nil.
	SyncSMPartitions(ctx context.Context, desired []v1alpha1.SMRange) (map[v1alpha1.SMRange]Access, error)
}

// ClientTerminator is an SMPartitioner whose partitions share a server. A process that is killed while it has work on
// the card can hang or corrupt the server's other clients.
type ClientTerminator interface {
	// TerminateClients ends the GPU work of the processes in a container, after which they can safely be killed.
	TerminateClients(ctx context.Context, containerID string) error
}
