package grant

import "math"

// Role is the type of a container.
type Role string

const (
	// RoleApp is a container in spec.containers.
	RoleApp Role = ""
	// RoleInit is an init container that exits before the next container starts.
	RoleInit Role = "init"
	// RoleSidecar is an init container that keeps running until the pod ends.
	RoleSidecar Role = "sidecar"
)

// Lifetime describes when a container runs, relative to the other containers of its pod.
type Lifetime struct {
	Role Role `json:"role,omitempty"`
	// Order is the index in spec.initContainers, for RoleInit and RoleSidecar.
	Order int `json:"order,omitempty"`
}

// StartOrder returns a number that is lower for containers that start earlier. App containers start together, last.
func (l Lifetime) StartOrder() int {
	if l.Role == RoleInit || l.Role == RoleSidecar {
		return l.Order
	}
	return math.MaxInt
}

// IsRunningAtStartOf reports whether the container is running immediately after other has started. A pod's usage
// rises only when a container starts, so those are the only times at which a fit must be checked.
func (l Lifetime) IsRunningAtStartOf(other Lifetime) bool {
	if l.Role == RoleInit {
		return l.StartOrder() == other.StartOrder()
	}
	return l.StartOrder() <= other.StartOrder()
}

// Overlaps reports whether the two containers ever run at the same time.
func (l Lifetime) Overlaps(other Lifetime) bool {
	return l.IsRunningAtStartOf(other) || other.IsRunningAtStartOf(l)
}
