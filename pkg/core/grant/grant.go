// Package grant defines the berth.sh/grant annotation, which records what each container of a pod is allocated.
// The scheduler writes the annotation on the Binding, so a pod is never bound without it. For a bound pod, every
// component reads the grant instead of the pod's request. Only the scheduler's leader rewrites it, to resize a budget.
package grant

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// MaxSMs is an upper bound on the number of SMs of any card.
const MaxSMs = 1024

// ErrNotFound means that a pod has no grant, or only one that was copied from another pod.
var ErrNotFound = errors.New("pod has no grant")

// Record is the value of the annotation. It is stored on running pods, so only optional fields may be added.
type Record struct {
	// PodUID invalidates the record when the annotation is copied to another pod.
	PodUID types.UID `json:"podUID"`
	// Revision is 0 on the Binding, and increases by 1 with each rewrite. An admission policy checks that by comparing
	// prefixes of the JSON text, so PodUID, Revision and Grants must be the first fields, in this order.
	Revision int64   `json:"revision,omitempty"`
	Grants   []Grant `json:"grants"`
	// Priority is the pod's priority. It is set only if a grant is burstable, so that the agent reclaims borrowed
	// capacity from the lowest priority first.
	Priority int32 `json:"priority,omitempty"`
	Flags
}

// Flags are the values of the pod's boolean annotations at the time when it was scheduled.
type Flags struct {
	Preemptible   bool `json:"preemptible,omitempty"`
	MemoryBound   bool `json:"memoryBound,omitempty"`
	DeadlineBound bool `json:"deadlineBound,omitempty"`
}

// Grant is the allocation of one container on one card.
type Grant struct {
	Container string `json:"container"`
	// Card is the name of the GPUCard.
	Card string `json:"card"`
	// VRAM is the guaranteed budget.
	VRAM size.Bytes `json:"vram"`
	// BurstLimit is the maximum that a burstable container may use on the card. It is 0 for a fixed container.
	BurstLimit size.Bytes `json:"burstLimit,omitempty"`
	// ShrinkTarget is the budget to which the agent must lower the cap, or 0 if no shrink is in progress. VRAM stays
	// allocated until the agent has acknowledged the target.
	ShrinkTarget size.Bytes `json:"shrinkTarget,omitempty"`
	// MIG is the zero value unless the card is in MIG mode.
	MIG v1alpha1.MIGInstance `json:"mig,omitzero"`
	// SMs is the zero value unless the container has an SM partition.
	SMs v1alpha1.SMRange `json:"sms,omitzero"`
	// HardwareID identifies the device that the grant was made for, so that its replacement can be detected.
	HardwareID string `json:"hardwareID,omitempty"`
	// Exclusive is true if the container requested a whole card.
	Exclusive bool `json:"exclusive,omitempty"`
	// Unified is true if the card uses the node's RAM. An admission policy then prevents a resize from lowering the
	// pod's memory request below its budgets.
	Unified bool `json:"unified,omitempty"`
	// Watts is the container's declared power usage, divided among its grants.
	Watts int `json:"watts,omitempty"`
	Lifetime
}

// IsMIG reports whether the grant is a MIG instance.
func (g *Grant) IsMIG() bool {
	return g.MIG.Size > 0
}

// IsBurstable reports whether the container may use capacity that is granted to no pod. A resize never changes that,
// even if it raises VRAM to BurstLimit.
func (g *Grant) IsBurstable() bool {
	return g.BurstLimit > 0
}

// TargetVRAM returns the guaranteed budget that the agent must apply: ShrinkTarget during a shrink, and otherwise VRAM.
func (g *Grant) TargetVRAM() size.Bytes {
	if g.ShrinkTarget > 0 {
		return g.ShrinkTarget
	}
	return g.VRAM
}

// HasBurstableGrant reports whether some container of the pod is burstable.
func (r *Record) HasBurstableGrant() bool {
	for index := range r.Grants {
		if r.Grants[index].IsBurstable() {
			return true
		}
	}
	return false
}

// Encode returns the record as the value of the annotation.
func (r *Record) Encode() (string, error) {
	encoded, err := json.Marshal(r)
	if err != nil {
		return "", fmt.Errorf("encoding annotation %s: %w", v1alpha1.AnnotationGrant, err)
	}
	return string(encoded), nil
}

// ListGrantsOnCard returns the grants on the named card.
func (r *Record) ListGrantsOnCard(cardName string) []Grant {
	return slices.DeleteFunc(slices.Clone(r.Grants), func(grant Grant) bool { return grant.Card != cardName })
}

// FindByContainer returns the first grant of the named container, or nil. The grants of a container that has a
// berth.sh/vram limit all have the same budget.
func FindByContainer(grants []Grant, containerName string) *Grant {
	for index := range grants {
		if grants[index].Container == containerName {
			return &grants[index]
		}
	}
	return nil
}

// ParseRecord returns the record in the annotations of the pod with this UID. It returns ErrNotFound if the pod has
// none, and another error if the annotation is malformed.
func ParseRecord(podUID types.UID, annotations map[string]string) (Record, error) {
	value, exists := annotations[v1alpha1.AnnotationGrant]
	if !exists {
		return Record{}, ErrNotFound
	}
	var record Record
	if err := json.Unmarshal([]byte(value), &record); err != nil {
		return Record{}, fmt.Errorf("parsing annotation %s: %w", v1alpha1.AnnotationGrant, err)
	}
	if record.PodUID != podUID || len(record.Grants) == 0 {
		return Record{}, ErrNotFound
	}
	if record.Revision < 0 {
		return Record{}, fmt.Errorf("parsing annotation %s: revision %d is out of range",
			v1alpha1.AnnotationGrant, record.Revision)
	}
	for index := range record.Grants {
		if err := record.Grants[index].validateRanges(); err != nil {
			return Record{}, fmt.Errorf("parsing annotation %s: grant %d: %w", v1alpha1.AnnotationGrant, index, err)
		}
	}
	return record, nil
}

// validateRanges rejects values that would make a card's sums negative or overflow them.
func (g *Grant) validateRanges() error {
	switch {
	case g.VRAM < 0 || g.VRAM > size.Max:
		return fmt.Errorf("vram %d is out of range", g.VRAM)
	case g.BurstLimit != 0 && (g.BurstLimit < g.VRAM || g.BurstLimit > size.Max):
		return fmt.Errorf("burstLimit %d is out of range for vram %d", g.BurstLimit, g.VRAM)
	case g.ShrinkTarget < 0 || g.ShrinkTarget > g.VRAM:
		return fmt.Errorf("shrinkTarget %d is out of range for vram %d", g.ShrinkTarget, g.VRAM)
	case g.MIG.Start < 0 || g.MIG.Size < 0:
		return fmt.Errorf("MIG start %d or size %d is out of range", g.MIG.Start, g.MIG.Size)
	case g.SMs.Start < 0 || g.SMs.Start > MaxSMs || g.SMs.Count < 0 || g.SMs.Count > MaxSMs:
		return fmt.Errorf("SM start %d or count %d is out of range", g.SMs.Start, g.SMs.Count)
	case g.Watts < 0:
		return fmt.Errorf("watts %d is out of range", g.Watts)
	default:
		return nil
	}
}
