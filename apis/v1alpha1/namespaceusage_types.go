package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NamespaceUsage is a copy of what the GPUCards and GPUUsageRecords say about one namespace, for users who may read only
// that namespace. The controller writes it. Neither a scheduling decision nor an administrator's report depends on it.
//
// +genclient
// +genclient:noStatus
// +kubebuilder:object:root=true
type NamespaceUsage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// tenants has the current measurements of the namespace's pods, with one entry for each pod and card. Only the objects
	// named current-0, current-1 and so on have this field.
	// +optional
	// +listType=atomic
	Tenants []TenantUsage `json:"tenants,omitempty"`

	// days has the chargeback history of the namespace. Only the objects named history and history-today have this field.
	// +optional
	// +listType=atomic
	Days []DailyUsage `json:"days,omitempty"`
}

// TenantUsage is what a GPUCard says about one of its tenants.
type TenantUsage struct {
	// podUID identifies the pod.
	PodUID types.UID `json:"podUID"`
	// card is the name of the GPUCard.
	Card string `json:"card"`
	// model is the card's model.
	// +optional
	Model string `json:"model,omitempty"`
	// cardVRAM is the card's memory size.
	// +optional
	CardVRAM resource.Quantity `json:"cardVRAM,omitzero"`
	// memorySlices is the number of memory slices of a card in MIG mode.
	// +optional
	MemorySlices int32 `json:"memorySlices,omitempty"`
	// observedAt is the time of the measurement. It is omitted if the card has no current measurement.
	// +optional
	ObservedAt *metav1.Time `json:"observedAt,omitempty"`
	// containers lists the pod's containers that use the card or used it recently.
	// +optional
	// +listType=atomic
	Containers []ContainerUsage `json:"containers,omitempty"`
	// idle lists the pod's containers that are idle on the card.
	// +optional
	// +listType=atomic
	Idle []IdleContainer `json:"idle,omitempty"`
}

// NamespaceUsageList is a list of NamespaceUsages.
//
// +kubebuilder:object:root=true
type NamespaceUsageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []NamespaceUsage `json:"items"`
}
