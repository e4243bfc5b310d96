// Package policy merges GPUPolicies into the effective settings of a card.
package policy

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// The values that apply unless a policy sets the field.
const (
	// DefaultReservedVRAM is the default of Settings.Reserved.
	DefaultReservedVRAM = 256 * size.Mi

	defaultMaxTenants           = 32
	defaultPowerHeadroomPercent = 10
)

// Settings are the effective values of the GPUPolicySpec fields for one card.
type Settings struct {
	// Reserved is the VRAM that is never granted.
	Reserved size.Bytes
	// ReservedPolicyName is the GPUPolicy that sets Reserved. It is empty for the default.
	ReservedPolicyName string
	MaxTenants         int
	// MIGProfiles is the catalog of profiles that may be granted. An empty catalog allows every profile.
	MIGProfiles []string
	Strategy    v1alpha1.Strategy
	Enforcement v1alpha1.Enforcement
	// HAMiCoreLibrary is a path on the node, or empty.
	HAMiCoreLibrary string
	Recovery        v1alpha1.RecoveryMode
	// PowerBudgetWatts is 0 unless a policy sets it.
	PowerBudgetWatts     int
	PowerHeadroomPercent int
	Clock                v1alpha1.ClockMode
}

// Set is a cluster's policies, with their selectors parsed. The zero value yields the default settings.
type Set struct {
	// policies is sorted by ascending precedence, so a later policy overrides an earlier one.
	policies []parsedPolicy
}

type parsedPolicy struct {
	name     string
	selector labels.Selector
	spec     v1alpha1.GPUPolicySpec
}

// ParseSelector returns the selector of the cards that policy applies to. A policy without one selects every card.
func ParseSelector(policy *v1alpha1.GPUPolicy) (labels.Selector, error) {
	if policy.Spec.Selector == nil {
		return labels.Everything(), nil
	}
	return metav1.LabelSelectorAsSelector(policy.Spec.Selector)
}

// NewSet parses policies and orders them by precedence: the higher priority wins, and then the lexically smaller name.
// A policy with an invalid selector is ignored; the controller reports the error in that policy's status.
func NewSet(policies []v1alpha1.GPUPolicy) Set {
	var parsed []parsedPolicy
	for index := range policies {
		policy := &policies[index]
		selector, err := ParseSelector(policy)
		if err != nil {
			continue
		}
		parsed = append(parsed, parsedPolicy{name: policy.Name, selector: selector, spec: policy.Spec})
	}
	slices.SortFunc(parsed, func(a, b parsedPolicy) int {
		return cmp.Or(cmp.Compare(a.spec.Priority, b.spec.Priority), cmp.Compare(b.name, a.name))
	})
	return Set{policies: parsed}
}

// ResolveSettings returns the settings of a card with these labels.
func (s Set) ResolveSettings(cardLabels labels.Set) Settings {
	settings := Settings{
		Reserved:             DefaultReservedVRAM,
		MaxTenants:           defaultMaxTenants,
		Strategy:             v1alpha1.StrategyPack,
		Enforcement:          v1alpha1.EnforcementEnforce,
		Recovery:             v1alpha1.RecoveryAutomatic,
		PowerHeadroomPercent: defaultPowerHeadroomPercent,
		Clock:                v1alpha1.ClockGoverned,
	}
	for index := range s.policies {
		policy := &s.policies[index]
		if policy.selector.Matches(cardLabels) {
			settings.applySpec(policy.name, &policy.spec)
		}
	}
	return settings
}

// applySpec overrides each setting that the spec of the named policy sets.
func (s *Settings) applySpec(policyName string, spec *v1alpha1.GPUPolicySpec) {
	if spec.Reserved != nil {
		s.Reserved = size.FromQuantity(spec.Reserved)
		s.ReservedPolicyName = policyName
	}
	if spec.MaxTenants != nil {
		s.MaxTenants = int(*spec.MaxTenants)
	}
	if len(spec.MIGProfiles) > 0 {
		s.MIGProfiles = spec.MIGProfiles
	}
	if spec.HAMiCoreLibrary != nil {
		s.HAMiCoreLibrary = *spec.HAMiCoreLibrary
	}
	if spec.PowerHeadroomPercent != nil {
		s.PowerHeadroomPercent = int(*spec.PowerHeadroomPercent)
	}
	s.PowerBudgetWatts = cmp.Or(int(spec.PowerBudgetWatts), s.PowerBudgetWatts)
	s.Clock = cmp.Or(spec.Clock, s.Clock)
	s.Strategy = cmp.Or(spec.Strategy, s.Strategy)
	s.Enforcement = cmp.Or(spec.Enforcement, s.Enforcement)
	s.Recovery = cmp.Or(spec.Recovery, s.Recovery)
}

// HasManualRecovery reports whether any policy sets recovery to Manual, regardless of the cards that it selects.
func (s Set) HasManualRecovery() bool {
	return slices.ContainsFunc(s.policies, func(policy parsedPolicy) bool {
		return policy.spec.Recovery == v1alpha1.RecoveryManual
	})
}
