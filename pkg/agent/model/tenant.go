package model

import (
	"cmp"
	"slices"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
)

// Tenant is a pod that has been admitted to the node's cards. It is stored in the agent's state file, so the JSON keys
// must not change.
type Tenant struct {
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	Record    grant.Record `json:"grant"`
	// PendingRecord is the newest revision of the grant while it has a growth that does not fit, and otherwise nil. Record
	// then has the same revision, with the admitted budgets.
	PendingRecord *grant.Record `json:"pendingGrant,omitempty"`
	// SandboxID identifies the pod's running sandbox. It is empty while the pod has none.
	SandboxID string `json:"sandbox,omitempty"`
	// Stage is the highest grant.Lifetime.StartOrder among the containers that were created in the sandbox.
	Stage int `json:"stage,omitempty"`
}

// NewTenant returns pod as a tenant whose sandbox has reached stage.
func NewTenant(pod Pod, stage int) Tenant {
	return Tenant{
		Namespace: pod.Namespace,
		Name:      pod.Name,
		Record:    pod.Record,
		SandboxID: pod.SandboxID,
		Stage:     stage,
	}
}

// HasSandbox reports whether the pod has a running sandbox.
func (t *Tenant) HasSandbox() bool {
	return t.SandboxID != ""
}

// HasGrantOn reports whether the pod has a grant on the card named cardName.
func (t *Tenant) HasGrantOn(cardName string) bool {
	return slices.ContainsFunc(t.Record.Grants, func(podGrant grant.Grant) bool { return podGrant.Card == cardName })
}

// ListActiveMIGGrants returns the grants whose MIG instances should exist: those of the pod's current stage, and those
// of later stages that do not conflict with an earlier one.
func (t *Tenant) ListActiveMIGGrants() []grant.Grant {
	if !t.HasSandbox() {
		return nil
	}
	var remaining []grant.Grant
	for _, candidate := range t.Record.Grants {
		isCompleted := candidate.Role == grant.RoleInit && candidate.StartOrder() < t.Stage
		if candidate.IsMIG() && !isCompleted {
			remaining = append(remaining, candidate)
		}
	}
	slices.SortStableFunc(remaining, func(a, b grant.Grant) int { return cmp.Compare(a.StartOrder(), b.StartOrder()) })

	var active []grant.Grant
	for _, candidate := range remaining {
		if !slices.ContainsFunc(active, func(earlier grant.Grant) bool { return mayConflict(earlier, candidate) }) {
			active = append(active, candidate)
		}
	}
	return active
}

// mayConflict reports whether the instances of two MIG grants might not be able to coexist. Containers that run one
// after the other may be granted the same instance, overlapping slices, or the same share of a profile's instance
// limit.
func mayConflict(a, b grant.Grant) bool {
	if a.Card != b.Card || a.Overlaps(b.Lifetime) {
		return false
	}
	return a.MIG.Profile == b.MIG.Profile || mig.NewInstanceMask(a.MIG)&mig.NewInstanceMask(b.MIG) != 0
}
