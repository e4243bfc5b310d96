package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RecoveryPhase is the progress of a card's recovery.
//
// +kubebuilder:validation:Enum=Waiting;Resetting;Recovered;GaveUp
type RecoveryPhase string

// The phases.
const (
	RecoveryWaiting   RecoveryPhase = "Waiting"
	RecoveryResetting RecoveryPhase = "Resetting"
	RecoveryRecovered RecoveryPhase = "Recovered"
	RecoveryGaveUp    RecoveryPhase = "GaveUp"
)

// Recovery describes a card's latest fault and the progress of its recovery.
//
// +structType=atomic
type Recovery struct {
	// phase is Waiting, Resetting, Recovered or GaveUp. In phase GaveUp, the card is quarantined.
	Phase RecoveryPhase `json:"phase"`
	// fault is the fault that the driver reported.
	Fault string `json:"fault"`
	// message describes what recovery is waiting for, or why it failed.
	// +optional
	Message string `json:"message,omitempty"`
	// faultAt is the time at which the fault was detected.
	FaultAt metav1.Time `json:"faultAt"`
	// healthySince is the time at which the card first responded after the fault.
	// +optional
	HealthySince *metav1.Time `json:"healthySince,omitempty"`
	// resets lists the times of the card's recent resets.
	// +optional
	// +listType=atomic
	Resets []metav1.Time `json:"resets,omitempty"`
	// evidence is the directory, relative to the agent's state directory, that contains the crash dump and the last
	// telemetry.
	// +optional
	Evidence string `json:"evidence,omitempty"`
	// releasedAt is the value of spec.releasedAt that the agent last processed.
	// +optional
	ReleasedAt *metav1.Time `json:"releasedAt,omitempty"`
}
