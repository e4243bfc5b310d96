package simulated

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device"
)

var _ device.MIGManager = (*Card)(nil)

// ListInstances implements device.MIGManager.
func (c *Card) ListInstances(context.Context) ([]device.Instance, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkFaultLocked(); err != nil {
		return nil, err
	}
	var instances []device.Instance
	for _, instance := range c.instances {
		instance.Busy = c.isInstanceBusyLocked(instance.MIGInstance)
		instances = append(instances, instance)
	}
	return instances, nil
}

// CreateInstance implements device.MIGManager.
func (c *Card) CreateInstance(_ context.Context, instance v1alpha1.MIGInstance) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkFaultLocked(); err != nil {
		return err
	}
	if !c.isInMIGMode() {
		return device.ErrMIGDisabled
	}
	if err := c.checkPlacementLocked(instance); err != nil {
		return fmt.Errorf("%s at slice %d: %w", instance.Profile, instance.Start, err)
	}
	c.createdInstanceCount++
	id := fmt.Sprintf("MIG-%s-%d", c.hardware.ID, c.createdInstanceCount)
	c.instances = append(c.instances, device.Instance{MIGInstance: instance, ID: id})
	return nil
}

func (c *Card) checkPlacementLocked(requested v1alpha1.MIGInstance) error {
	profile := c.findProfile(requested.Profile)
	if profile == nil || profile.MemorySlices != requested.Size || !slices.Contains(profile.Starts, requested.Start) {
		return device.ErrIllegalPlacement
	}
	var sameProfileCount int32
	for _, existing := range c.instances {
		if existing.Profile == requested.Profile {
			sameProfileCount++
		}
		overlaps := existing.Start < requested.Start+requested.Size && requested.Start < existing.Start+existing.Size
		if overlaps || sameProfileCount >= profile.MaxInstances || needSameEngines(existing.Profile, requested.Profile) {
			return device.ErrPlacementUnavailable
		}
	}
	return nil
}

// needSameEngines reports whether instances of two profiles need the same media engines. A +me profile takes the card's
// only optical flow accelerator. A +me.all profile takes that and every decoder, and only a -me profile needs no decoder.
func needSameEngines(profileA, profileB string) bool {
	var acceleratorUserCount, decoderUserCount int
	takesAllDecoders := false
	for _, profile := range []string{profileA, profileB} {
		if strings.Contains(profile, "+me") {
			acceleratorUserCount++
		}
		if !strings.HasSuffix(profile, "-me") {
			decoderUserCount++
		}
		if strings.HasSuffix(profile, "+me.all") {
			takesAllDecoders = true
		}
	}
	return acceleratorUserCount > 1 || (takesAllDecoders && decoderUserCount > 1)
}

// DestroyInstance implements device.MIGManager.
func (c *Card) DestroyInstance(_ context.Context, instance v1alpha1.MIGInstance) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkFaultLocked(); err != nil {
		return err
	}
	index := c.findInstanceIndexLocked(instance)
	if index < 0 {
		return device.ErrInstanceNotFound
	}
	if c.isInstanceBusyLocked(instance) {
		return device.ErrInstanceInUse
	}
	c.instances = slices.Delete(c.instances, index, index+1)
	return nil
}

// PrepareInstanceAccess implements device.MIGManager.
func (c *Card) PrepareInstanceAccess(ctx context.Context, _ device.Instance) (device.Access, error) {
	return c.PrepareAccess(ctx)
}

func (c *Card) isInMIGMode() bool {
	return len(c.hardware.MIGProfiles) > 0
}

// findProfile returns the MIG profile with the given name, or nil if the card has none.
func (c *Card) findProfile(name string) *v1alpha1.MIGProfile {
	for i := range c.hardware.MIGProfiles {
		if c.hardware.MIGProfiles[i].Name == name {
			return &c.hardware.MIGProfiles[i]
		}
	}
	return nil
}

// findInstanceIndexLocked returns the index of instance in c.instances, or -1 if the instance does not exist.
func (c *Card) findInstanceIndexLocked(instance v1alpha1.MIGInstance) int {
	return slices.IndexFunc(c.instances, func(existing device.Instance) bool { return existing.MIGInstance == instance })
}

func (c *Card) isInstanceBusyLocked(instance v1alpha1.MIGInstance) bool {
	return slices.ContainsFunc(c.processes, func(process Process) bool { return process.Instance == instance })
}
