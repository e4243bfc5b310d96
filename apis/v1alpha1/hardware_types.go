package v1alpha1

import "k8s.io/apimachinery/pkg/api/resource"

// Vendor is the manufacturer of a card.
//
// +kubebuilder:validation:Enum=intel;nvidia
type Vendor string

// The supported vendors.
const (
	VendorIntel  Vendor = "intel"
	VendorNVIDIA Vendor = "nvidia"
)

// CapKind is the mechanism by which a card limits a container to its budget.
//
// +kubebuilder:validation:Enum=Kernel;Driver;Hardware;Library;Watchdog;None
type CapKind string

// The kinds of cap.
const (
	CapKernel   CapKind = "Kernel"
	CapDriver   CapKind = "Driver"
	CapHardware CapKind = "Hardware"
	CapLibrary  CapKind = "Library"
	CapWatchdog CapKind = "Watchdog"
	CapNone     CapKind = "None"
)

// Hardware describes a card as its driver reports it.
//
// +structType=atomic
type Hardware struct {
	// id identifies the physical device, independently of its slot and node.
	// +kubebuilder:validation:MaxLength=128
	ID string `json:"id"`

	// address is the PCI or platform address, such as 0000:03:00.0.
	// +kubebuilder:validation:MaxLength=64
	Address string `json:"address"`

	// vendor is the card's manufacturer.
	Vendor Vendor `json:"vendor"`

	// model is the product name, such as arc-b580 or h100-80gb.
	// +kubebuilder:validation:MaxLength=63
	Model string `json:"model"`

	// computeCapability is the CUDA compute capability of an NVIDIA card, such as 9.0.
	// +optional
	// +kubebuilder:validation:MaxLength=8
	ComputeCapability string `json:"computeCapability,omitempty"`

	// topology describes how the card is connected to the other cards of its node. This field is omitted if that is
	// unknown.
	// +optional
	Topology Topology `json:"topology,omitzero"`

	// vram is the usable memory size. If the driver reports no size, this field is omitted and the administrator
	// must set spec.vram.
	// +optional
	VRAM *resource.Quantity `json:"vram,omitempty"`

	// unifiedMemory is true if the GPU uses the node's RAM, as on a Jetson. A pod's memory request must then include
	// its budget.
	// +optional
	UnifiedMemory bool `json:"unifiedMemory,omitempty"`

	// integrated is true if the GPU is part of the CPU. Such a GPU has no memory of its own, so pods are scheduled
	// to it only after spec.vram specifies how much RAM they may use.
	// +optional
	Integrated bool `json:"integrated,omitempty"`

	// cap is the mechanism that limits a container to its budget: Kernel (the dmem cgroup controller), Driver
	// (NVIDIA's cgroup limit), Hardware (a MIG instance), Library (the HAMi-core library that a GPUPolicy names),
	// Watchdog (the agent stops a container whose usage above its budget overcommits the card) or None. The watchdog
	// also runs behind Kernel, Driver and Library. The Enforced condition reports whether the mechanism is active.
	// +optional
	Cap CapKind `json:"cap,omitempty"`

	// sms describes how the card's streaming multiprocessors can be partitioned. This field is omitted if they
	// cannot be partitioned, as in MIG mode.
	// +optional
	SMs SMLayout `json:"sms,omitzero"`

	// powerMode is the nvpmodel mode of a Jetson.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	PowerMode string `json:"powerMode,omitempty"`

	// powerCapWatts is the power limit that the power mode or the driver sets. This field is omitted if no limit is
	// known.
	// +optional
	PowerCapWatts int32 `json:"powerCapWatts,omitempty"`

	// migProfiles lists the MIG profiles that the card supports. This field is present only while the card is in MIG
	// mode.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=24
	MIGProfiles []MIGProfile `json:"migProfiles,omitempty"`
}

// MIGProfile is a type of MIG instance, with its legal placements.
type MIGProfile struct {
	// name is the driver's name for the profile, such as 3g.40gb or 1g.10gb+me.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=32
	Name string `json:"name"`

	// vram is the usable memory of an instance, which is less than the size in the profile's name.
	VRAM resource.Quantity `json:"vram"`

	// computeSlices is the number of compute slices that an instance occupies.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16
	ComputeSlices int32 `json:"computeSlices"`

	// memorySlices is the number of adjacent memory slices that an instance occupies.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16
	MemorySlices int32 `json:"memorySlices"`

	// starts lists the indexes of the memory slices at which an instance may start.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:Minimum=0
	// +kubebuilder:validation:items:Maximum=15
	Starts []int32 `json:"starts"`

	// maxInstances is the maximum number of instances of this profile on one card.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16
	MaxInstances int32 `json:"maxInstances"`
}
