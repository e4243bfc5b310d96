package resize

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// advanceShrink sets the shrink target of a container. Once the agent has acknowledged that target on every card,
// advanceShrink releases the VRAM above it.
func (d *decision) advanceShrink(target Target) {
	grants := listContainerGrants(d.Tenant.Grants, target.Container)
	if grants[0].ShrinkTarget != target.VRAM {
		d.nextGrants = withBudget(d.nextGrants, target.Container, grants[0].VRAM, target.VRAM)
		d.addAgentStatus(target)
		return
	}

	isAcknowledged := true
	for index := range grants {
		if message := d.findShrinkBlocker(d.Tenant, &grants[index]); message != "" {
			d.addStatus(target, CauseAgentBlocked, describeAgentMessage(grants[index].Card, message))
			return
		}
		// An acknowledgement of an earlier revision says nothing about the cap now: the target may have been canceled
		// and set again since.
		applied := d.findAppliedBudget(d.Tenant.PodUID, &grants[index])
		if applied == nil || applied.Revision != d.Tenant.Revision || size.FromQuantity(&applied.VRAM) > target.VRAM {
			isAcknowledged = false
		}
	}
	if !isAcknowledged {
		d.addAgentStatus(target)
		return
	}
	d.nextGrants = withBudget(d.nextGrants, target.Container, target.VRAM, 0)
}

// findShrinkBlocker returns the agent's reason for not applying the shrink target of a tenant's grant, or "".
func (d *decision) findShrinkBlocker(tenant *state.PodAllocation, granted *grant.Grant) string {
	applied := d.findAppliedBudget(tenant.PodUID, granted)
	if applied == nil || applied.Revision != tenant.Revision || size.FromQuantity(&applied.VRAM) <= granted.ShrinkTarget {
		return ""
	}
	return applied.Message
}

// isUnknownToAgent reports whether the agent cannot acknowledge a tenant's grant until the pod starts, which may never
// happen, as when its image cannot be pulled.
func (d *decision) isUnknownToAgent(tenant *state.PodAllocation, granted *grant.Grant) bool {
	return d.findAppliedBudget(tenant.PodUID, granted) == nil && d.IsStarting(tenant)
}

// applyExpectedShrinks returns grants, which belong to tenant, as they will be after the shrinks that are in progress.
// A shrink that the agent cannot apply may never end, so its VRAM stays.
func (d *decision) applyExpectedShrinks(tenant *state.PodAllocation, grants []grant.Grant) []grant.Grant {
	blockedContainers := map[string]bool{}
	for index := range grants {
		granted := &grants[index]
		if granted.ShrinkTarget == 0 {
			continue
		}
		status := d.GetCardStatus(granted.Card)
		canApply := status != nil && status.SupportsResize && !d.isUnknownToAgent(tenant, granted)
		if !canApply || d.findShrinkBlocker(tenant, granted) != "" {
			blockedContainers[granted.Container] = true
		}
	}
	result := grants
	for index := range grants {
		granted := &grants[index]
		if granted.ShrinkTarget > 0 && !blockedContainers[granted.Container] {
			result = withBudget(result, granted.Container, granted.ShrinkTarget, 0)
		}
	}
	return result
}

// checkApplied adds a status for each container whose budget the agent has not applied yet.
func (d *decision) checkApplied() {
	for _, target := range d.Spec.Targets {
		for _, granted := range listContainerGrants(d.nextGrants, target.Container) {
			applied := d.findAppliedBudget(d.Tenant.PodUID, &granted)
			if granted.IsMIG() || (applied != nil && size.FromQuantity(&applied.VRAM) == granted.VRAM) {
				continue
			}
			// An unchanged container has no entry until the agent has seen the pod's first resize.
			stored := grant.FindByContainer(d.Tenant.Grants, target.Container)
			isChanging := stored.TargetVRAM() != granted.VRAM
			if d.Tenant.Revision == 0 && !isChanging {
				continue
			}
			if applied != nil && !isChanging && applied.Revision == d.Tenant.Revision && applied.Message != "" {
				d.addStatus(target, CauseAgentBlocked, describeAgentMessage(granted.Card, applied.Message))
			} else {
				d.addAgentStatus(target)
			}
			break
		}
	}
}

// findAppliedBudget returns what the agent reports for a grant of the pod with this UID, or nil.
func (d *decision) findAppliedBudget(podUID types.UID, granted *grant.Grant) *v1alpha1.AppliedBudget {
	status := d.GetCardStatus(granted.Card)
	if status == nil {
		return nil
	}
	for index := range status.Budgets {
		applied := &status.Budgets[index]
		if applied.PodUID == podUID && applied.Container == granted.Container {
			return applied
		}
	}
	return nil
}

func describeAgentMessage(cardName, message string) string {
	return fmt.Sprintf("berth-agent has not applied the budget on card %s: %s", cardName, message)
}
