package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// GPUUsageRecord labels.
const (
	// LabelDate is the record's date as a number, such as 20270131, so that a selector can compare it.
	LabelDate = Prefix + "date"
	// LabelShard is the index of the record's shard.
	LabelShard = Prefix + "shard"
)

// GPUUsageRecord is the chargeback history of one UTC day, for the namespaces of one shard. It is cluster-scoped, so it
// outlives the pods and namespaces that it lists, and their users cannot change it. The controller writes the object,
// and deletes it when its retention period ends.
//
// +genclient
// +genclient:nonNamespaced
// +genclient:noStatus
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Date",type=string,JSONPath=`.day.date`
// +kubebuilder:printcolumn:name="Through",type=string,JSONPath=`.day.through`
type GPUUsageRecord struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// day contains the usage.
	// +required
	Day DailyUsage `json:"day,omitzero"`
}

// DailyUsage is the usage of cards during one UTC day.
type DailyUsage struct {
	// date is the UTC date, such as 2027-01-31.
	// +kubebuilder:validation:Format=date
	Date string `json:"date"`
	// through is the time up to which usage has been added to entries. Earlier usage is never added again.
	Through metav1.Time `json:"through"`
	// observed lists the periods in which a controller watched all pods. Outside them, usage is unknown, and entries is a
	// lower bound. Of the GPUUsageRecords, only shard 0 has this field.
	// +optional
	// +listType=atomic
	Observed []TimeRange `json:"observed,omitempty"`
	// labelKeys lists the keys of the labels that were recorded throughout the day.
	// +optional
	// +listType=atomic
	LabelKeys []string `json:"labelKeys,omitempty"`
	// entries has one entry for each combination of namespace, workload, model and labels.
	// +optional
	// +listType=atomic
	Entries []UsageEntry `json:"entries,omitempty"`
}

// TimeRange is a period that includes its start and excludes its end.
type TimeRange struct {
	// start is the first instant of the period.
	Start metav1.Time `json:"start"`
	// end is the first instant after the period.
	End metav1.Time `json:"end"`
}

// UsageEntry is the usage of one model of card by one workload.
type UsageEntry struct {
	// namespace is the workload's namespace. It is omitted in the entry that sums the namespaces for which the object had
	// no space.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// namespaceUID is set only on the UTC day on which the namespace was created. It distinguishes the namespace from a
	// deleted one with the same name.
	// +optional
	NamespaceUID types.UID `json:"namespaceUID,omitempty"`
	// workload is the lowercase kind and the name of the workload, such as deployment/llm. It is omitted in the entry that
	// sums the workloads for which the object had no space.
	// +optional
	Workload string `json:"workload,omitempty"`
	// model is the model of the cards. It is omitted if their GPUCards did not exist.
	// +optional
	Model string `json:"model,omitempty"`
	// labels has the recorded labels of the namespace and of the pods. A label of the namespace takes precedence.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	UsageAmounts `json:",inline"`
}

// UsageAmounts are sizes multiplied by the time for which they applied.
type UsageAmounts struct {
	// grantedMiBSeconds is the guaranteed VRAM.
	// +optional
	GrantedMiBSeconds int64 `json:"grantedMiBSeconds,omitempty"`
	// cardMilliseconds is the granted fraction of a card: 1 for a whole card, the fraction of the memory slices for a MIG
	// instance, and otherwise the fraction of the VRAM.
	// +optional
	CardMilliseconds int64 `json:"cardMilliseconds,omitempty"`
	// measuredMiBSeconds is the part of grantedMiBSeconds during which the card was measured.
	// +optional
	MeasuredMiBSeconds int64 `json:"measuredMiBSeconds,omitempty"`
	// usedMiBSeconds is the resident VRAM while the card was measured.
	// +optional
	UsedMiBSeconds int64 `json:"usedMiBSeconds,omitempty"`
	// idleMiBSeconds is the part of measuredMiBSeconds that was granted to idle containers.
	// +optional
	IdleMiBSeconds int64 `json:"idleMiBSeconds,omitempty"`
	// wastedMiBSeconds is idleMiBSeconds, plus the VRAM that the other containers were granted and did not use.
	// +optional
	WastedMiBSeconds int64 `json:"wastedMiBSeconds,omitempty"`
}

// GPUUsageRecordList is a list of GPUUsageRecords.
//
// +kubebuilder:object:root=true
type GPUUsageRecordList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []GPUUsageRecord `json:"items"`
}
