package nvidia

import (
	"errors"

	nvdevice "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// migProfile is a GPU instance profile, together with the NVML struct that identifies it in later calls.
type migProfile struct {
	v1alpha1.MIGProfile
	nvmlInfo nvml.GpuInstanceProfileInfo
}

// listMIGProfiles returns the GPU instance profiles of a card in MIG mode.
func (c *card) listMIGProfiles(gpu nvdevice.Device) ([]migProfile, error) {
	memory, ret := gpu.GetMemoryInfo()
	if ret != nvml.SUCCESS {
		return nil, toError(ret, "reading the memory size")
	}
	var profiles []migProfile
	// index is a constant of NVML, which differs from the ID of the profile.
	for index := range nvml.GPU_INSTANCE_PROFILE_COUNT {
		info, ret := gpu.GetGpuInstanceProfileInfo(index)
		if ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_INVALID_ARGUMENT {
			continue
		}
		if ret != nvml.SUCCESS {
			return nil, toError(ret, "reading the MIG profiles")
		}
		placements, ret := gpu.GetGpuInstancePossiblePlacements(&info)
		if ret != nvml.SUCCESS {
			return nil, toError(ret, "reading the MIG placements")
		}
		if len(placements) == 0 || info.InstanceCount == 0 {
			continue
		}
		nvlibProfile, err := c.session.nvlib.NewMigProfile(index, 0, 0, info.MemorySizeMB, memory.Total)
		if err != nil {
			// go-nvlib has no name for this profile, so pods cannot request it.
			continue
		}
		profiles = append(profiles, newMIGProfile(formatProfileName(nvlibProfile), info, placements))
	}
	if len(profiles) == 0 {
		return nil, errors.New("the card is in MIG mode, but reports no profile")
	}
	return profiles, nil
}

// formatProfileName returns a name such as 3g.40gb, without a prefix for the compute instance.
func formatProfileName(profile nvdevice.MigProfile) string {
	info := profile.GetInfo()
	// go-nvlib omits the prefix if the compute instance (C) has all slices of the GPU instance (G).
	info.C = info.G
	return info.String()
}

func newMIGProfile(name string, info nvml.GpuInstanceProfileInfo, placements []nvml.GpuInstancePlacement) migProfile {
	profile := v1alpha1.MIGProfile{
		Name:          name,
		VRAM:          (size.Bytes(info.MemorySizeMB) * size.Mi).Quantity(),
		ComputeSlices: int32(info.SliceCount),
		MemorySlices:  int32(placements[0].Size),
		MaxInstances:  int32(info.InstanceCount),
	}
	for _, placement := range placements {
		profile.Starts = append(profile.Starts, int32(placement.Start))
	}
	return migProfile{MIGProfile: profile, nvmlInfo: info}
}

// listComputeProfiles returns the compute instance profiles that a GPU instance supports.
func listComputeProfiles(instance nvml.GpuInstance) []nvml.ComputeInstanceProfileInfo {
	var profiles []nvml.ComputeInstanceProfileInfo
	for index := range nvml.COMPUTE_INSTANCE_PROFILE_COUNT {
		info, ret := instance.GetComputeInstanceProfileInfo(index, nvml.COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED)
		if ret == nvml.SUCCESS && info.InstanceCount > 0 {
			profiles = append(profiles, info)
		}
	}
	return profiles
}

// findFullSizeComputeProfile returns the compute instance profile with the most SMs among those with sliceCount slices.
func findFullSizeComputeProfile(instance nvml.GpuInstance, sliceCount uint32) (nvml.ComputeInstanceProfileInfo, bool) {
	var best nvml.ComputeInstanceProfileInfo
	isFound := false
	for _, profile := range listComputeProfiles(instance) {
		if profile.SliceCount == sliceCount && profile.MultiprocessorCount >= best.MultiprocessorCount {
			best = profile
			isFound = true
		}
	}
	return best, isFound
}
