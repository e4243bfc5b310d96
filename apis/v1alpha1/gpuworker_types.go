package v1alpha1

import (
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// WorkerManagedBy is the spec.managedBy of the Jobs that workers run.
	WorkerManagedBy = Prefix + "worker"
	// LabelWorker is "true" for every worker in a node selector. A ResourceFlavor that has it among its nodeLabels
	// represents workers instead of nodes.
	LabelWorker = Prefix + "worker"
	// LabelWorkerName marks the objects of a worker's credential with the name of the GPUWorker.
	LabelWorkerName = Prefix + "worker-name"
	// AnnotationCredentialExpiry on a GPUWorker is the expiry time of its newest token, in RFC 3339 format.
	AnnotationCredentialExpiry = Prefix + "credential-expiry"
	// LabelAttempt marks a Job that runs one attempt of a worker Job on the cluster's nodes. Its value is the number of
	// the attempt.
	LabelAttempt = Prefix + "attempt"
	// MaxSkippedJobs is the maximum length of GPUWorkerStatus.SkippedJobs.
	MaxSkippedJobs = 32
)

// The conditions that Berth adds to a Job whose spec.managedBy is WorkerManagedBy.
const (
	// JobClaimed is true while an attempt is active. Its message names the worker and the number of the last attempt.
	JobClaimed batchv1.JobConditionType = Prefix + "Claimed"
	// JobAttemptFailed is true after an attempt has failed. Its message is the end of that attempt's log.
	JobAttemptFailed batchv1.JobConditionType = Prefix + "AttemptFailed"
)

// GPUWorker conditions and their reasons. A GPUWorker also has ConditionReady.
const (
	// ConditionAccepting is true while the worker starts new Jobs.
	ConditionAccepting = "Accepting"

	ReasonAccepting          = "Accepting"
	ReasonPaused             = "Paused"
	ReasonOutsideHours       = "OutsideHours"
	ReasonDesktopBusy        = "DesktopBusy"
	ReasonRuntimeUnavailable = "RuntimeUnavailable"
	ReasonStopped            = "Stopped"
	ReasonLeaseExpired       = "LeaseExpired"
)

// GPUWorker represents a machine outside the cluster that runs Jobs on its cards through berth-worker.
// `kubectl berth create-worker` creates the object. It owns the worker's credential, so deleting it revokes the
// credential.
//
// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=berth
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name must have at most 63 characters"
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=`.status.cards[0].hardware.model`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Version",type=string,priority=1,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Namespaces",type=string,priority=1,JSONPath=`.status.namespaces`
type GPUWorker struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// status is the state that the worker reports. The controller writes the Ready condition.
	// +optional
	Status GPUWorkerStatus `json:"status,omitzero"`
}

// GPUWorkerStatus is the state that a worker reports. It is out of date while the worker's Lease is expired.
type GPUWorkerStatus struct {
	// version is the version of berth-worker.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Version string `json:"version,omitempty"`

	// namespaces lists the namespaces whose Jobs the machine's owner allows.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Namespaces []string `json:"namespaces,omitempty"`

	// labels describe the machine. A Job's nodeSelector is matched against these labels and the object's own.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Labels map[string]string `json:"labels,omitempty"`

	// cards lists the machine's cards.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Cards []WorkerCard `json:"cards,omitempty"`

	// jobs lists the Jobs that the worker runs.
	// +optional
	// +listType=atomic
	Jobs []WorkerJob `json:"jobs,omitempty"`

	// skippedJobs lists up to 32 queued Jobs that this worker does not start now, each with the cause.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	SkippedJobs []SkippedJob `json:"skippedJobs,omitempty"`

	// conditions describe the state of the worker. The worker writes Accepting, which is true while it starts new Jobs.
	// The controller writes Ready, which is true while Accepting is true and the worker's Lease has not expired.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// WorkerCard is one card of a worker.
type WorkerCard struct {
	// name identifies the card within the worker.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// hardware describes the device as its driver reports it.
	Hardware Hardware `json:"hardware"`
	// labels are the labels that a Job's berth.sh/card-selector is matched against.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// healthy is true while the device responds and can be given to containers.
	// +optional
	Healthy bool `json:"healthy,omitempty"`
	// budgeted is the sum of the budgets of the Jobs on the card.
	Budgeted resource.Quantity `json:"budgeted"`
	// free is the largest budget that the worker would accept on the card now.
	Free resource.Quantity `json:"free"`
	// used is the memory in use on the card. This field is omitted if the card cannot be measured.
	// +optional
	Used *resource.Quantity `json:"used,omitempty"`
	// desktopUsed is the memory in use by processes that are not Jobs. This field is omitted if the card cannot be
	// measured.
	// +optional
	DesktopUsed *resource.Quantity `json:"desktopUsed,omitempty"`
}

// WorkerJob is a Job that a worker runs.
type WorkerJob struct {
	// namespace is the Job's namespace.
	Namespace string `json:"namespace"`
	// name is the Job's name.
	Name string `json:"name"`
	// uid is the Job's UID.
	UID types.UID `json:"uid"`
	// attempt is the number of the attempt, starting at 1.
	Attempt int32 `json:"attempt"`
	// cards lists the names of the granted cards.
	// +optional
	// +listType=atomic
	Cards []string `json:"cards,omitempty"`
	// budget is the Job's VRAM budget on each of its cards.
	Budget resource.Quantity `json:"budget"`
	// used is the Job's measured VRAM usage on all of its cards. This field is omitted if it cannot be measured.
	// +optional
	Used *resource.Quantity `json:"used,omitempty"`
	// exclusive is true if the Job is granted whole cards.
	// +optional
	Exclusive bool `json:"exclusive,omitempty"`
	// preemptible is true if the worker stops the Job when the desktop needs the card.
	// +optional
	Preemptible bool `json:"preemptible,omitempty"`
	// terminating is true while the worker stops the Job's container.
	// +optional
	Terminating bool `json:"terminating,omitempty"`
}

// SkippedJob is a queued Job that a worker does not start now.
type SkippedJob struct {
	// namespace is the Job's namespace.
	Namespace string `json:"namespace"`
	// name is the Job's name.
	Name string `json:"name"`
	// uid is the Job's UID.
	UID types.UID `json:"uid"`
	// message states why the worker does not start the Job.
	Message string `json:"message"`
}

// GPUWorkerList is a list of GPUWorkers.
//
// +kubebuilder:object:root=true
type GPUWorkerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []GPUWorker `json:"items"`
}
