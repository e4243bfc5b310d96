package model

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Runtime describes the container runtime and the agent's connection to it.
type Runtime struct {
	// Name includes the version, as in "containerd 2.2.0".
	Name      string
	Connected bool
	// ConnectionErr is the reason why Connected is false. It is nil before the first connection attempt ends.
	ConnectionErr error
	// InjectsCDI is true if the runtime accepts CDI devices from an NRI plugin.
	InjectsCDI bool
	// ValidatorEnabled reports whether NRI's default validator is enabled.
	ValidatorEnabled metav1.ConditionStatus
	// StopContainer stops a container. The kubelet then restarts the container according to the pod's restart policy.
	StopContainer func(ctx context.Context, containerID string, gracePeriod time.Duration) error
}

// CDIRuntimeVersions names the runtimes for which Runtime.InjectsCDI is true, for use in messages.
const CDIRuntimeVersions = "containerd 2.1 or later (or 1.7.30), or CRI-O 1.34 or later"

// StopRequest asks for one container to be stopped.
type StopRequest struct {
	ContainerID string
	GracePeriod time.Duration
	// Reason is the reason of the event on the container's pod.
	Reason string
	// Message explains the cause to the pod's owner.
	Message string
}

// DeviceLossGracePeriod is the grace period for stopping a container that can no longer use its card.
const DeviceLossGracePeriod = 2 * time.Second
