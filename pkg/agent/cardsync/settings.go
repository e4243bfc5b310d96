package cardsync

import (
	"context"
	"fmt"
	"maps"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/policy"
)

// restoreFieldManager owns the fields of a restored GPUCard. If the agent's usual field manager owned them, the agent's
// next server-side apply would remove them.
const restoreFieldManager client.FieldOwner = "berth-agent-restore"

// computeSettings merges the spec of card with the policies that select it.
func computeSettings(card *v1alpha1.GPUCard, policies policy.Set) model.Settings {
	merged := policies.ResolveSettings(card.Labels)
	settings := model.Settings{
		Observe:         merged.Enforcement == v1alpha1.EnforcementObserve,
		HAMiCoreLibrary: merged.HAMiCoreLibrary,
		ManualRecovery:  merged.Recovery == v1alpha1.RecoveryManual,
		PinClock:        merged.Clock == v1alpha1.ClockPinned,
		Reserved:        merged.Reserved,
		VRAM:            card.Spec.VRAM,
		ReleasedAt:      card.Spec.ReleasedAt,
		Unschedulable:   card.Spec.Unschedulable,
		Labels:          maps.Clone(card.Labels),
	}
	// A card that has never responded has no vendor or model label, so any policy may be intended for it.
	if card.Labels[v1alpha1.LabelVendor] == "" && policies.HasManualRecovery() {
		settings.ManualRecovery = true
	}
	return settings
}

// hasRestorableFields reports whether settings has any value that came from a GPUCard's labels or spec.
func hasRestorableFields(settings model.Settings) bool {
	return len(settings.Labels) > 0 || settings.Unschedulable || settings.VRAM != nil || settings.ReleasedAt != nil
}

// restoreCard recreates a deleted GPUCard from desired and its last settings, and returns the new UID. It uses a single
// request, so that the card is never visible without its cordon or labels.
func (r *Reconciler) restoreCard(ctx context.Context, desired *v1alpha1.GPUCard, lastSettings model.Settings) (types.UID, error) {
	card := &v1alpha1.GPUCard{
		Name:            desired.Name,
		Labels:          map[string]string{},
		OwnerReferences: desired.OwnerReferences,
		Spec: v1alpha1.GPUCardSpec{
			NodeName:      desired.Spec.NodeName,
			Unschedulable: lastSettings.Unschedulable,
			VRAM:          lastSettings.VRAM,
			ReleasedAt:    lastSettings.ReleasedAt,
		},
	}
	maps.Copy(card.Labels, lastSettings.Labels)
	if desired.Labels[v1alpha1.LabelVendor] != "" {
		// The device responds, so desired has the current value of each optional label.
		delete(card.Labels, v1alpha1.LabelUnifiedMemory)
		delete(card.Labels, v1alpha1.LabelComputeCapability)
		if lastSettings.VRAM == nil {
			// Otherwise the label may be derived from spec.vram, which desired does not have.
			delete(card.Labels, v1alpha1.LabelVRAMGiB)
		}
	}
	maps.Copy(card.Labels, desired.Labels)

	// The client decodes the response into card, which therefore must not share pointers with lastSettings.
	card = card.DeepCopy()
	if err := r.client.Create(ctx, card, restoreFieldManager); err != nil {
		return "", fmt.Errorf("restoring GPUCard %s: %w", desired.Name, err)
	}
	logr.FromContextOrDiscard(ctx).V(2).Info("Restored a deleted GPUCard", "card", card.Name)
	return card.UID, nil
}
