package model

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

// ContainerKey identifies a container across its restarts.
type ContainerKey struct {
	Pod       types.NamespacedName
	PodUID    types.UID
	Container string
}

// UsageReading is one container's usage of one card at one time.
type UsageReading struct {
	ContainerKey
	ContainerID string
	// Budget is the Cap of the container's Limit. It is 0 if the container has no grant on the card.
	Budget size.Bytes
	// Guaranteed is the Budget of the container's Limit, which is lower while a burstable container may borrow.
	Guaranteed size.Bytes
	// BurstLimit is the highest that Budget can become for a burstable container, and 0 for any other.
	BurstLimit size.Bytes
	// Cap is the kind of hard memory limit that is in force, or empty if there is none.
	Cap       v1alpha1.CapKind
	VRAM      size.Bytes
	SystemRAM size.Bytes
	// Spill is the part of SystemRAM that the container's cap has moved there.
	Spill size.Bytes
	// ContainerRAM and PodRAM are read only if the container may have spill.
	ContainerRAM device.RAMUsage
	PodRAM       device.RAMUsage
	// KernelPeak is the container's peak VRAM as recorded by the kernel, or 0 if the kernel does not record it.
	KernelPeak size.Bytes
	// Load is nil if the driver does not report engine load.
	Load *device.Load
}

// UsageSample is the usage of one card at one time.
type UsageSample struct {
	At         time.Time
	CardVRAM   size.Bytes
	Containers []UsageReading
	// Processes are the clients that belong to no pod.
	Processes []device.Client
	// GrantedContainers are the containers that have a grant on the card, whether or not they use it.
	GrantedContainers []ContainerKey
	Power             PowerReading
}

// PowerReading is the latest power usage and clock of a card. A value is 0 if it is unknown.
type PowerReading struct {
	Watts float64
	// IdleWatts is the measured or estimated power usage of the card without load.
	IdleWatts float64
	ClockMHz  int32
}

// HasSpill reports whether any container has spilled to system RAM.
func (s *UsageSample) HasSpill() bool {
	for i := range s.Containers {
		if s.Containers[i].Spill > 0 {
			return true
		}
	}
	return false
}

// SumUngrantedVRAM returns the VRAM that is used by host processes and by containers without a grant.
func (s *UsageSample) SumUngrantedVRAM() size.Bytes {
	var total size.Bytes
	for i := range s.Containers {
		if s.Containers[i].Budget == 0 {
			total += s.Containers[i].VRAM
		}
	}
	for _, process := range s.Processes {
		total += max(0, process.VRAM)
	}
	return total
}
