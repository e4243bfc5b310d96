package miginstances

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/device"
)

// claim is a pod's need for an instance at a placement.
type claim struct {
	podUID    types.UID
	placement v1alpha1.MIGInstance
}

// claimResult is the access to the instance of a claim, or the reason why the instance is unavailable.
type claimResult struct {
	access device.Access
	err    error
}

// reconcileResult is the state of a card after a reconcile.
type reconcileResult struct {
	// claims is nil if the card's instances were not listed.
	claims  map[claim]claimResult
	foreign []v1alpha1.ForeignInstance
}

// reconciler makes the instances of one card match a list of claims. It is not safe for concurrent use.
type reconciler struct {
	cardName string
	driver   device.MIGManager
	journal  *journal
	actions  *actions.Recorder
}

// reconcile destroys the owned instances that have no claim, and then creates the missing ones. If a destruction fails,
// it returns both a result and an error.
func (r *reconciler) reconcile(ctx context.Context, claims []claim) (reconcileResult, error) {
	instances, err := r.driver.ListInstances(ctx)
	if err != nil {
		return reconcileResult{}, err
	}
	releaseErr := r.releaseUnclaimed(ctx, instances, claims)

	instances, err = r.driver.ListInstances(ctx)
	if err != nil {
		return reconcileResult{}, err
	}
	results := map[claim]claimResult{}
	for _, podClaim := range claims {
		access, err := r.prepareAccess(ctx, podClaim, instances)
		if err != nil {
			err = fmt.Errorf("MIG instance %s at slice %d: %w", podClaim.placement.Profile, podClaim.placement.Start, err)
		}
		results[podClaim] = claimResult{access: access, err: err}
	}
	return reconcileResult{claims: results, foreign: r.listForeign(instances)}, releaseErr
}

// releaseUnclaimed deletes each journal entry that does not serve one of claims, and destroys the entry's instance if
// the agent owns it. This also completes or undoes any step that a crash has interrupted.
func (r *reconciler) releaseUnclaimed(ctx context.Context, instances []device.Instance, claims []claim) error {
	var errs []error
	for _, entry := range r.journal.listEntries() {
		instance, isOccupied := findInstance(instances, entry.Placement)
		exists := isOccupied && entry.matchesID(instance.ID)
		isClaimed := slices.Contains(claims, claim{podUID: entry.PodUID, placement: entry.Placement})
		if exists && entry.isReady() && isClaimed {
			continue
		}
		if exists && entry.Owned {
			// The instance is destroyed even if another pod claims the same placement, so that no state of one pod is
			// visible to the next.
			errs = append(errs, r.destroyInstance(ctx, entry))
		} else {
			errs = append(errs, r.journal.deleteEntry(entry.Placement))
		}
	}
	return errors.Join(errs...)
}

func (r *reconciler) prepareAccess(ctx context.Context, podClaim claim, instances []device.Instance) (device.Access, error) {
	instance, err := r.ensureInstance(ctx, podClaim, instances)
	if err != nil {
		return device.Access{}, err
	}
	access, err := r.driver.PrepareInstanceAccess(ctx, instance)
	access.InstanceID = instance.ID
	return access, err
}

// ensureInstance returns the instance for podClaim: the pod's existing instance, an idle foreign instance at the same
// placement, or a new instance.
func (r *reconciler) ensureInstance(ctx context.Context, podClaim claim, instances []device.Instance) (device.Instance, error) {
	instance, exists := findInstance(instances, podClaim.placement)
	if !exists {
		return r.createInstance(ctx, podClaim)
	}
	entry, isRecorded := r.journal.findEntry(podClaim.placement)
	switch {
	case isRecorded && entry.isReady() && entry.PodUID == podClaim.podUID:
		return instance, nil
	case isRecorded:
		return device.Instance{}, errors.New("the previous tenant's instance is still in use")
	case instance.Busy || instance.ID == "":
		return device.Instance{}, errors.New("an instance that Berth did not create has this placement, and is in use or subdivided")
	default:
		borrowed := journalEntry{Placement: podClaim.placement, InstanceID: instance.ID, PodUID: podClaim.podUID}
		return instance, r.journal.putEntry(borrowed)
	}
}

// createInstance creates the instance of podClaim. The journal entry is written before the driver call, and gets the
// instance's ID and pod afterwards.
func (r *reconciler) createInstance(ctx context.Context, podClaim claim) (device.Instance, error) {
	placement := podClaim.placement
	if err := r.journal.putEntry(journalEntry{Placement: placement, Owned: true}); err != nil {
		return device.Instance{}, err
	}
	err := r.driver.CreateInstance(ctx, placement)
	r.recordAction(actions.CreateMIGInstance, placement, podClaim.podUID, err)
	if errors.Is(err, device.ErrPartiallyCreated) {
		// The entry is kept, so that the next reconcile destroys the partial instance.
		return device.Instance{}, err
	}
	if err != nil {
		// Nothing was created, so an instance that has this placement now or later must not count as owned.
		return device.Instance{}, errors.Join(err, r.journal.deleteEntry(placement))
	}

	instances, err := r.driver.ListInstances(ctx)
	instance, _ := findInstance(instances, placement)
	if err != nil || instance.ID == "" {
		return device.Instance{}, errors.Join(errors.New("the instance was created, but the driver does not list it"), err)
	}
	created := journalEntry{Placement: placement, InstanceID: instance.ID, Owned: true, PodUID: podClaim.podUID}
	return instance, r.journal.putEntry(created)
}

// destroyInstance destroys the instance of entry. The journal entry is marked before the driver call, and deleted once
// the call has succeeded.
func (r *reconciler) destroyInstance(ctx context.Context, entry journalEntry) error {
	placement := entry.Placement
	destroying := journalEntry{Placement: placement, InstanceID: entry.InstanceID, Owned: true, Destroying: true}
	if err := r.journal.putEntry(destroying); err != nil {
		return err
	}
	err := r.driver.DestroyInstance(ctx, placement)
	r.recordAction(actions.DestroyMIGInstance, placement, entry.PodUID, err)
	if err != nil {
		return fmt.Errorf("destroying MIG instance %s at slice %d: %w", placement.Profile, placement.Start, err)
	}
	return r.journal.deleteEntry(placement)
}

// listForeign returns those of instances that the agent does not own, sorted by their first slice.
func (r *reconciler) listForeign(instances []device.Instance) []v1alpha1.ForeignInstance {
	var foreign []v1alpha1.ForeignInstance
	for _, instance := range instances {
		entry, isRecorded := r.journal.findEntry(instance.MIGInstance)
		if entry.Owned {
			continue
		}
		// Taken means that no pod can borrow the instance: it has no usable device, or a foreign process uses it. An
		// instance that is in the journal is busy only because of the tenant that borrowed it.
		isTaken := instance.ID == "" || (instance.Busy && !isRecorded)
		foreign = append(foreign, v1alpha1.ForeignInstance{MIGInstance: instance.MIGInstance, Taken: isTaken})
	}
	slices.SortFunc(foreign, func(a, b v1alpha1.ForeignInstance) int { return cmp.Compare(a.Start, b.Start) })
	return foreign
}

func (r *reconciler) recordAction(action actions.Action, placement v1alpha1.MIGInstance, podUID types.UID, err error) {
	r.actions.Record(action, err, "card", r.cardName, "profile", placement.Profile, "start", placement.Start, "podUID", podUID)
}

func findInstance(instances []device.Instance, placement v1alpha1.MIGInstance) (instance device.Instance, exists bool) {
	for _, instance := range instances {
		if instance.MIGInstance == placement {
			return instance, true
		}
	}
	return device.Instance{}, false
}
