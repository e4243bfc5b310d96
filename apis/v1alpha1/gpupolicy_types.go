package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GPUPolicy contains settings for the cards that its selector matches. Policies are optional, because every
// setting has a default. If several policies set the same field for a card, the policy with the highest priority
// applies, and ties are resolved by name in alphabetical order. Changing a policy never evicts a pod.
//
// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=berth
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Priority",type=integer,JSONPath=`.spec.priority`
// +kubebuilder:printcolumn:name="Reserved",type=string,JSONPath=`.spec.reserved`
// +kubebuilder:printcolumn:name="Max-Tenants",type=integer,JSONPath=`.spec.maxTenants`
// +kubebuilder:printcolumn:name="Strategy",type=string,JSONPath=`.spec.strategy`
// +kubebuilder:printcolumn:name="Cards",type=integer,JSONPath=`.status.matchedCards`
// +kubebuilder:printcolumn:name="Applied",type=string,JSONPath=`.status.conditions[?(@.type=="Applied")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="MIG-Profiles",type=string,priority=1,JSONPath=`.spec.migProfiles`
// +kubebuilder:printcolumn:name="Reason",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Applied")].reason`
type GPUPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// spec selects cards and contains their settings.
	// +optional
	Spec GPUPolicySpec `json:"spec,omitzero"`

	// status reports whether the policy applies to any card.
	// +optional
	Status GPUPolicyStatus `json:"status,omitzero"`
}

// Strategy is the rule for choosing among the cards that fit a request.
//
// +kubebuilder:validation:Enum=Pack;Spread
type Strategy string

// The placement strategies.
const (
	StrategyPack   Strategy = "Pack"
	StrategySpread Strategy = "Spread"
)

// Enforcement specifies whether the agent caps containers at their budgets.
//
// +kubebuilder:validation:Enum=Enforce;Observe
type Enforcement string

// The enforcement modes.
const (
	EnforcementEnforce Enforcement = "Enforce"
	EnforcementObserve Enforcement = "Observe"
)

// RecoveryMode specifies whether the agent resets a faulty card.
//
// +kubebuilder:validation:Enum=Automatic;Manual
type RecoveryMode string

// The recovery modes. RecoveryManual is not named Off, because YAML parses Off as false.
const (
	RecoveryAutomatic RecoveryMode = "Automatic"
	RecoveryManual    RecoveryMode = "Manual"
)

// GPUPolicySpec contains settings for cards. An omitted field takes its value from the next matching policy, or
// else its default.
type GPUPolicySpec struct {
	// selector selects GPUCards by their labels, such as berth.sh/node, berth.sh/model, berth.sh/vram-gib or
	// any label that you add. If omitted, the policy applies to every card.
	// +optional
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in ['In', 'NotIn', 'Exists', 'DoesNotExist'])",message="operator must be In, NotIn, Exists or DoesNotExist"
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, (e.operator in ['In', 'NotIn']) == (has(e.values) && size(e.values) > 0))",message="In and NotIn need values; Exists and DoesNotExist take none"
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// priority orders the policies that set the same field for a card. The highest priority applies. The default is
	// 0.
	// +optional
	Priority int32 `json:"priority,omitempty"`

	// reserved is the memory that is excluded from budgets, for use by the driver and the display. The default is
	// 256Mi. Budgets always sum to less than the card's memory, so a value of 0 still excludes one byte. This field
	// does not apply in MIG mode.
	// +optional
	// +kubebuilder:validation:XValidation:rule="isQuantity(string(self)) && (quantity(string(self)).compareTo(quantity('0')) == 0 || quantity(string(self)).compareTo(quantity('1Mi')) >= 0) && quantity(string(self)).compareTo(quantity('4Ti')) <= 0",message="must be 0, or between 1Mi and 4Ti; write the unit, as in 512Mi"
	Reserved *resource.Quantity `json:"reserved,omitempty"`

	// maxTenants is the maximum number of pods that may share a card. The default is 32.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	MaxTenants *int32 `json:"maxTenants,omitempty"`

	// migProfiles lists the MIG profiles that may be granted, such as 3g.40gb or 1g.10gb+me. The default is every
	// profile that the card reports.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.all(p, p.matches('^[0-9]+g[.][0-9]+gb([-+.][a-z]+)*$'))",message="each entry must be a profile name such as 3g.40gb or 1g.10gb+me"
	MIGProfiles []string `json:"migProfiles,omitempty"`

	// strategy chooses among the cards that fit a request. Pack, the default, leaves the free VRAM that future pods
	// are most likely to be able to use. Spread chooses the card with the fewest tenants.
	// +optional
	Strategy Strategy `json:"strategy,omitempty"`

	// enforcement specifies whether the agent caps containers at their budgets (Enforce, the default) or only
	// measures them (Observe). A change also applies to running containers. Scheduling is the same in both modes.
	// +optional
	Enforcement Enforcement `json:"enforcement,omitempty"`

	// hamiCoreLibrary is the absolute path, on the node, of HAMi-core's libvgpu.so. On a discrete NVIDIA card that
	// has no hard cap, the agent preloads this library into each new container, and sets its limit to the container's
	// budget. Berth does not ship the library. By default, or if the value is empty, no library is preloaded.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="size(self) == 0 || self.matches('^/.*[.]so([.][0-9A-Za-z]+)*$')",message="must be the absolute path of a shared library, such as /usr/local/vgpu/libvgpu.so"
	HAMiCoreLibrary *string `json:"hamiCoreLibrary,omitempty"`

	// recovery specifies how the agent handles a faulty card. With Automatic, the default, the agent resets the card
	// and quarantines it if the fault persists. With Manual, the agent only reports the card as unhealthy.
	// +optional
	Recovery RecoveryMode `json:"recovery,omitempty"`

	// powerBudgetWatts is the maximum power usage of a card while it has a deadline-bound tenant. The default is the
	// card's power limit minus the headroom.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100000
	PowerBudgetWatts int32 `json:"powerBudgetWatts,omitempty"`

	// powerHeadroomPercent is the margin that the power budget keeps below the power limit, and below the power
	// usage at which the clock was last throttled. The default is 10.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=90
	PowerHeadroomPercent *int32 `json:"powerHeadroomPercent,omitempty"`

	// clock specifies whether the GPU's governor controls the clock (Governed, the default), or the agent locks the
	// clock at its maximum while the card has a deadline-bound tenant (Pinned).
	// +optional
	Clock ClockMode `json:"clock,omitempty"`
}

// GPUPolicyStatus reports whether a policy applies to any card.
type GPUPolicyStatus struct {
	// matchedCards is the number of cards that the selector matches.
	// +optional
	MatchedCards int32 `json:"matchedCards"`

	// conditions contains Applied, which is false if the selector is invalid, if the selector matches no card, or if
	// migProfiles names a profile that no matched card supports.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GPUPolicyList is a list of GPUPolicies.
//
// +kubebuilder:object:root=true
type GPUPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []GPUPolicy `json:"items"`
}
