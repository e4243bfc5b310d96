package nvmlsim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

const (
	// MaxInstanceID is the highest ID of a GPU instance. The lowest is 1.
	MaxInstanceID = 7

	// profileIDOffset makes the ID of a profile differ from its index, so that a caller that confuses them fails.
	profileIDOffset = 100
)

// DescribeLayout lists the GPU instances by their first slice, as in "1g.10gb@0 3g.40gb@4". An instance without a compute
// instance has the suffix "?".
func (g *GPU) DescribeLayout() string {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	instances := slices.Clone(g.instances)
	slices.SortFunc(instances, func(a, b *gpuInstance) int { return cmp.Compare(a.placement.Start, b.placement.Start) })
	var descriptions []string
	for _, instance := range instances {
		description := fmt.Sprintf("%s@%d", instance.placement.Profile, instance.placement.Start)
		if len(instance.computeInstances) == 0 {
			description += "?"
		}
		descriptions = append(descriptions, description)
	}
	return strings.Join(descriptions, " ")
}

func (g *GPU) isInMIGMode() bool {
	return len(g.hardware.MIGProfiles) > 0
}

// lookupProfileID returns the ID of a GPU instance profile.
func (g *GPU) lookupProfileID(profile v1alpha1.MIGProfile) uint32 {
	// For 1g.10gb+me, computePrefix is 1g and suffix is +me.
	computePrefix, _, _ := strings.Cut(profile.Name, ".")
	_, suffix, _ := strings.Cut(profile.Name, "gb")
	// A 1g profile with more memory than the smallest one, such as 1g.20gb, has its own index.
	if computePrefix == "1g" && profile.MemorySlices > g.hardware.MIGProfiles[0].MemorySlices {
		return nvml.GPU_INSTANCE_PROFILE_1_SLICE_REV2 + profileIDOffset
	}
	indexes := map[string]uint32{
		"1g":        nvml.GPU_INSTANCE_PROFILE_1_SLICE,
		"2g":        nvml.GPU_INSTANCE_PROFILE_2_SLICE,
		"3g":        nvml.GPU_INSTANCE_PROFILE_3_SLICE,
		"4g":        nvml.GPU_INSTANCE_PROFILE_4_SLICE,
		"7g":        nvml.GPU_INSTANCE_PROFILE_7_SLICE,
		"1g+me":     nvml.GPU_INSTANCE_PROFILE_1_SLICE_REV1,
		"2g+me":     nvml.GPU_INSTANCE_PROFILE_2_SLICE_REV1,
		"1g+gfx":    nvml.GPU_INSTANCE_PROFILE_1_SLICE_GFX,
		"2g+gfx":    nvml.GPU_INSTANCE_PROFILE_2_SLICE_GFX,
		"4g+gfx":    nvml.GPU_INSTANCE_PROFILE_4_SLICE_GFX,
		"1g-me":     nvml.GPU_INSTANCE_PROFILE_1_SLICE_NO_ME,
		"2g-me":     nvml.GPU_INSTANCE_PROFILE_2_SLICE_NO_ME,
		"1g+me.all": nvml.GPU_INSTANCE_PROFILE_1_SLICE_ALL_ME,
		"2g+me.all": nvml.GPU_INSTANCE_PROFILE_2_SLICE_ALL_ME,
	}
	return indexes[computePrefix+suffix] + profileIDOffset
}

// queryProfile is query for a function that takes a GPU instance profile.
func (g *GPU) queryProfile[T any](method string, profileID uint32, body func(v1alpha1.MIGProfile) (T, nvml.Return)) (T, nvml.Return) {
	return g.query(method, func() (T, nvml.Return) {
		for _, profile := range g.hardware.MIGProfiles {
			if g.lookupProfileID(profile) == profileID {
				return body(profile)
			}
		}
		var zero T
		return zero, nvml.ERROR_NOT_SUPPORTED
	})
}

func (g *GPU) GetMigMode() (current, pending int, ret nvml.Return) {
	mode := nvml.DEVICE_MIG_DISABLE
	if g.isInMIGMode() {
		mode = nvml.DEVICE_MIG_ENABLE
	}
	mode, ret = g.queryConstant("GetMigMode", mode)
	return mode, mode, ret
}

func (g *GPU) GetGpuInstanceProfileInfo(index int) (nvml.GpuInstanceProfileInfo, nvml.Return) {
	id := uint32(index + profileIDOffset)
	describe := func(profile v1alpha1.MIGProfile) (nvml.GpuInstanceProfileInfo, nvml.Return) {
		return nvml.GpuInstanceProfileInfo{
			Id:            id,
			SliceCount:    uint32(profile.ComputeSlices),
			InstanceCount: uint32(profile.MaxInstances),
			MemorySizeMB:  getMebibytes(profile),
		}, nvml.SUCCESS
	}
	return g.queryProfile("GetGpuInstanceProfileInfo", id, describe)
}

func getMebibytes(profile v1alpha1.MIGProfile) uint64 {
	return uint64(size.FromQuantity(&profile.VRAM) / size.Mi)
}

func (g *GPU) GetGpuInstancePossiblePlacements(info *nvml.GpuInstanceProfileInfo) ([]nvml.GpuInstancePlacement, nvml.Return) {
	return g.queryProfile("GetGpuInstancePossiblePlacements", info.Id, listPlacements)
}

func listPlacements(profile v1alpha1.MIGProfile) ([]nvml.GpuInstancePlacement, nvml.Return) {
	var placements []nvml.GpuInstancePlacement
	for _, start := range profile.Starts {
		placements = append(placements, nvml.GpuInstancePlacement{Start: uint32(start), Size: uint32(profile.MemorySlices)})
	}
	return placements, nvml.SUCCESS
}

func (g *GPU) CreateGpuInstanceWithPlacement(
	info *nvml.GpuInstanceProfileInfo, requested *nvml.GpuInstancePlacement,
) (nvml.GpuInstance, nvml.Return) {
	create := func(profile v1alpha1.MIGProfile) (nvml.GpuInstance, nvml.Return) {
		placement := v1alpha1.MIGInstance{Profile: profile.Name, Start: int32(requested.Start), Size: int32(requested.Size)}
		err := g.placementValidator.CreateInstance(context.Background(), placement)
		if errors.Is(err, device.ErrPlacementUnavailable) {
			return nil, nvml.ERROR_INSUFFICIENT_RESOURCES
		}
		if err != nil {
			return nil, nvml.ERROR_INVALID_ARGUMENT
		}
		id := 1
		for g.findInstanceLocked(id) != nil {
			id++
		}
		instance := &gpuInstance{gpu: g, id: id, profile: profile, placement: placement}
		g.instances = append(g.instances, instance)
		return instance, nvml.SUCCESS
	}
	return g.queryProfile("CreateGpuInstanceWithPlacement", info.Id, create)
}

func (g *GPU) GetGpuInstances(info *nvml.GpuInstanceProfileInfo) ([]nvml.GpuInstance, nvml.Return) {
	return g.queryProfile("GetGpuInstances", info.Id, func(profile v1alpha1.MIGProfile) ([]nvml.GpuInstance, nvml.Return) {
		var instances []nvml.GpuInstance
		for _, instance := range g.instances {
			if instance.placement.Profile == profile.Name {
				instances = append(instances, instance)
			}
		}
		return instances, nvml.SUCCESS
	})
}

func (g *GPU) GetGpuInstanceById(id int) (nvml.GpuInstance, nvml.Return) {
	return g.query("GetGpuInstanceById", func() (nvml.GpuInstance, nvml.Return) {
		instance := g.findInstanceLocked(id)
		if instance == nil {
			return nil, nvml.ERROR_NOT_FOUND
		}
		return instance, nvml.SUCCESS
	})
}

func (g *GPU) findInstanceLocked(id int) *gpuInstance {
	for _, instance := range g.instances {
		if instance.id == id {
			return instance
		}
	}
	return nil
}

func (g *GPU) GetMaxMigDeviceCount() (int, nvml.Return) {
	return g.queryConstant("GetMaxMigDeviceCount", MaxInstanceID)
}

func (g *GPU) GetMigDeviceHandleByIndex(index int) (nvml.Device, nvml.Return) {
	return g.query("GetMigDeviceHandleByIndex", func() (nvml.Device, nvml.Return) {
		migDevices := g.listMIGDevicesLocked()
		if index >= len(migDevices) {
			return nil, nvml.ERROR_NOT_FOUND
		}
		return migDevices[index], nvml.SUCCESS
	})
}

func (g *GPU) listMIGDevicesLocked() []*migDevice {
	var migDevices []*migDevice
	for _, instance := range g.instances {
		for _, compute := range instance.computeInstances {
			migDevices = append(migDevices, &migDevice{computeInstance: compute})
		}
	}
	return migDevices
}
