package v1alpha1

// The pod annotations that influence the choice among the cards that fit.
const (
	// AnnotationInterconnect is the minimum connection between any two cards of a container: nvlink, pcie-switch or numa.
	AnnotationInterconnect = Prefix + "interconnect"
	// AnnotationCardPreference is a label selector over GPUCards that is preferred, but not required.
	AnnotationCardPreference = Prefix + "card-preference"
)

// The GPUCard labels whose values are integers, which a selector can compare with > and <.
const (
	// LabelVRAMGiB is the card's memory size, rounded up to a GiB.
	LabelVRAMGiB = Prefix + "vram-gib"
	// LabelComputeCapability is an NVIDIA card's compute capability without the dot, such as 90 for 9.0.
	LabelComputeCapability = Prefix + "compute-capability"
)

// Topology describes how a card is connected to the other cards of its node. Two cards share a link group, switch, root
// complex or NUMA node if both have the field and its values are equal.
type Topology struct {
	// linkGroup identifies a set of cards of which every pair is connected by NVLink. The value is the lowest address
	// in the set, or nvswitch for the cards that NVSwitches connect. This field is omitted if the card is in no such set.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	LinkGroup string `json:"linkGroup,omitempty"`

	// pcieSwitch is the address of the upstream port of the outermost PCIe switch above the card. This field is omitted
	// if the card is attached directly to a root port.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	PCIeSwitch string `json:"pcieSwitch,omitempty"`

	// pcieRoot is the card's PCIe root complex, such as pci0000:00.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	PCIeRoot string `json:"pcieRoot,omitempty"`

	// numaNode is the card's NUMA node. This field is omitted if it is unknown.
	// +optional
	// +kubebuilder:validation:Minimum=0
	NUMANode *int32 `json:"numaNode,omitempty"`
}
