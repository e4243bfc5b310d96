package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The values of AnnotationRightSize and LabelRightSize.
const (
	// RightSizeAuto makes budgets follow the measured usage.
	RightSizeAuto = "auto"
	// RightSizeOff keeps the declared budgets. On a pod, it overrides the label of the namespace.
	RightSizeOff = "off"
)

// WorkingSet records the measured VRAM usage of one container of a workload, over all of the workload's pods,
// and the budget that is recommended for it. The controller writes the object, and deletes it 62 days after the
// last measurement. Delete the object to reset its history.
//
// +genclient
// +genclient:noStatus
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=ws,categories=berth
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.workload.kind`
// +kubebuilder:printcolumn:name="Workload",type=string,JSONPath=`.spec.workload.name`
// +kubebuilder:printcolumn:name="Container",type=string,JSONPath=`.spec.container`
// +kubebuilder:printcolumn:name="Limit",type=string,JSONPath=`.status.limit`
// +kubebuilder:printcolumn:name="Peak",type=string,JSONPath=`.status.peak`
// +kubebuilder:printcolumn:name="Recommended",type=string,JSONPath=`.status.recommended`
// +kubebuilder:printcolumn:name="Recommended-Min",type=string,JSONPath=`.status.recommendedMin`
// +kubebuilder:printcolumn:name="Confidence",type=string,JSONPath=`.status.confidence`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Advised")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type WorkingSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec identifies the measured container.
	// +required
	Spec WorkingSetSpec `json:"spec,omitzero"`

	// status contains the usage history and the recommendation.
	// +optional
	Status WorkingSetStatus `json:"status,omitzero"`
}

// WorkingSetSpec identifies a measured container.
type WorkingSetSpec struct {
	// workload is the top-level owner of the pods, or the pod itself if it has no owner.
	Workload WorkloadReference `json:"workload"`
	// container is the container's name.
	Container string `json:"container"`
	// init is true if the container is one of the pod's initContainers.
	// +optional
	Init bool `json:"init,omitempty"`
}

// WorkloadReference names an object in the same namespace.
type WorkloadReference struct {
	// apiVersion is the object's group and version.
	APIVersion string `json:"apiVersion"`
	// kind is the object's kind.
	Kind string `json:"kind"`
	// name is the object's name.
	Name string `json:"name"`
}

// Confidence indicates how much history a recommendation is based on.
//
// +kubebuilder:validation:Enum=Low;Medium;High
type Confidence string

// The levels of confidence.
const (
	ConfidenceLow    Confidence = "Low"
	ConfidenceMedium Confidence = "Medium"
	ConfidenceHigh   Confidence = "High"
)

// WorkingSetStatus is a container's usage history and the recommendation computed from it. Each size is the
// total over the container's cards.
type WorkingSetStatus struct {
	// recommended is the recommended berth.sh/vram of the container. This field is omitted when there is no
	// recommendation.
	// +optional
	Recommended *resource.Quantity `json:"recommended,omitempty"`
	// recommendedMin is the recommended berth.sh/vram-min. This field is set only together with recommended, for a
	// container that is burstable or that usually needs at most half of recommended.
	// +optional
	RecommendedMin *resource.Quantity `json:"recommendedMin,omitempty"`
	// confidence is Low if the history is too short to recommend a smaller budget, Medium with one day of history,
	// and High with one week.
	// +optional
	Confidence Confidence `json:"confidence,omitempty"`
	// peak is the maximum usage of any replica in the history.
	// +optional
	Peak resource.Quantity `json:"peak,omitzero"`
	// limit is the berth.sh/vram limit of the newest pod, if that pod has one.
	// +optional
	Limit *resource.Quantity `json:"limit,omitempty"`
	// min is the berth.sh/vram-min limit of the newest pod, if that pod has one.
	// +optional
	Min *resource.Quantity `json:"min,omitempty"`
	// watts is the berth.sh/watts limit of the newest pod, if that pod has one.
	// +optional
	Watts int32 `json:"watts,omitempty"`
	// replicas is the number of pods that are being measured.
	// +optional
	Replicas int32 `json:"replicas,omitempty"`

	// history contains the measurements of the current workload fingerprint.
	// +optional
	History History `json:"history,omitzero"`
	// prior contains the measurements of an earlier workload fingerprint. Until history is long enough, the peak of
	// prior is the minimum budget that a new pod is granted.
	// +optional
	Prior *History `json:"prior,omitempty"`
	// excusedCrashTime is the time of the latest crash that was attributed to other users of a card. Crashes up to
	// that time do not raise the recommendation.
	// +optional
	ExcusedCrashTime metav1.Time `json:"excusedCrashTime,omitzero"`

	// conditions contains Advised, whose message explains the recommendation or its absence.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// History contains the measurements of one workload fingerprint.
type History struct {
	// program is the workload fingerprint: a digest of the image, command, environment and configuration. When a
	// newer pod has a different fingerprint, this history becomes status.prior.
	Program string `json:"program"`
	// since is the time of the first measurement with this fingerprint.
	Since metav1.Time `json:"since"`
	// days lists the latest 28 days that have measurements, oldest first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Days []DailyPeak `json:"days,omitempty"`
	// hours contains the latest usage in each hour of the day in which a replica was running. The pods of Jobs are not
	// sampled.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=24
	Hours []HourlyUsage `json:"hours,omitempty"`
	// busySeconds is the longest time that any one container has been observed under load.
	// +optional
	BusySeconds int64 `json:"busySeconds,omitempty"`
	// completedRuns lists the UIDs of the first few pods that ran under load and succeeded.
	// +optional
	// +listType=atomic
	CompletedRuns []types.UID `json:"completedRuns,omitempty"`
	// largestBudget is the largest budget with which the container has run under load.
	// +optional
	LargestBudget resource.Quantity `json:"largestBudget,omitzero"`
	// fills is true if the container allocated nearly all of largestBudget at startup and kept it.
	// +optional
	Fills bool `json:"fills,omitempty"`
}

// DailyPeak is the peak usage of one UTC day.
type DailyPeak struct {
	// date is the UTC date, such as 2027-01-31.
	Date string `json:"date"`
	// peak is the maximum of resident plus spilled memory of any replica on that day.
	Peak resource.Quantity `json:"peak"`
	// atLeast is set if a replica reached its cap, so that its real demand was not observed. For two weeks, the
	// recommendation is not less than this value.
	// +optional
	AtLeast resource.Quantity `json:"atLeast,omitzero"`
	// median is the median of the history's hours at the last measurement of that day.
	// +optional
	Median *resource.Quantity `json:"median,omitempty"`
	// watts is the maximum power usage above idle of any replica on that day.
	// +optional
	Watts int32 `json:"watts,omitempty"`
}

// HourlyUsage is a sample of the usage in one hour of the day.
type HourlyUsage struct {
	// hour is the UTC hour, from 0 to 23.
	Hour int32 `json:"hour"`
	// vram is the highest usage of any replica at the last measurement in that hour, to within 10%.
	VRAM resource.Quantity `json:"vram"`
}

// WorkingSetList is a list of WorkingSets.
//
// +kubebuilder:object:root=true
type WorkingSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []WorkingSet `json:"items"`
}
