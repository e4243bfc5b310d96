package nvmlsim

import (
	"context"
	"fmt"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// smsPerSlice is the number of SMs in a compute slice of an A100.
const smsPerSlice = 14

// gpuInstance implements nvml.GpuInstance.
type gpuInstance struct {
	nvml.GpuInstance
	gpu              *GPU
	id               int
	profile          v1alpha1.MIGProfile
	placement        v1alpha1.MIGInstance
	computeInstances []*computeInstance
}

// containsProcess reports whether process runs in the instance.
func (i *gpuInstance) containsProcess(process Process) bool {
	return process.Start == i.placement.Start
}

func (i *gpuInstance) GetInfo() (nvml.GpuInstanceInfo, nvml.Return) {
	return i.gpu.queryConstant("GpuInstance.GetInfo", nvml.GpuInstanceInfo{
		Device:    i.gpu,
		Id:        uint32(i.id),
		ProfileId: i.gpu.lookupProfileID(i.profile),
		Placement: nvml.GpuInstancePlacement{Start: uint32(i.placement.Start), Size: uint32(i.placement.Size)},
	})
}

func (i *gpuInstance) Destroy() nvml.Return {
	return i.gpu.execute("GpuInstance.Destroy", func() nvml.Return {
		if len(i.computeInstances) > 0 {
			return nvml.ERROR_IN_USE
		}
		index := slices.Index(i.gpu.instances, i)
		if index < 0 {
			return nvml.ERROR_INVALID_ARGUMENT
		}
		if err := i.gpu.placementValidator.DestroyInstance(context.Background(), i.placement); err != nil {
			return nvml.ERROR_INVALID_ARGUMENT
		}
		i.gpu.instances = slices.Delete(i.gpu.instances, index, index+1)
		return nvml.SUCCESS
	})
}

func (i *gpuInstance) GetComputeInstanceProfileInfo(index, _ int) (nvml.ComputeInstanceProfileInfo, nvml.Return) {
	sliceCounts := map[int]int32{
		nvml.COMPUTE_INSTANCE_PROFILE_1_SLICE: 1,
		nvml.COMPUTE_INSTANCE_PROFILE_2_SLICE: 2,
		nvml.COMPUTE_INSTANCE_PROFILE_3_SLICE: 3,
		nvml.COMPUTE_INSTANCE_PROFILE_4_SLICE: 4,
		nvml.COMPUTE_INSTANCE_PROFILE_7_SLICE: 7,
	}
	sliceCount, ok := sliceCounts[index]
	if !ok || sliceCount > i.profile.ComputeSlices {
		return nvml.ComputeInstanceProfileInfo{}, nvml.ERROR_NOT_SUPPORTED
	}
	return i.gpu.queryConstant("GetComputeInstanceProfileInfo", nvml.ComputeInstanceProfileInfo{
		Id:                  uint32(index + profileIDOffset),
		SliceCount:          uint32(sliceCount),
		InstanceCount:       uint32(i.profile.ComputeSlices / sliceCount),
		MultiprocessorCount: uint32(smsPerSlice * sliceCount),
	})
}

func (i *gpuInstance) CreateComputeInstance(profile *nvml.ComputeInstanceProfileInfo) (nvml.ComputeInstance, nvml.Return) {
	return i.gpu.query("CreateComputeInstance", func() (nvml.ComputeInstance, nvml.Return) {
		if profile.Id < profileIDOffset {
			return nil, nvml.ERROR_INVALID_ARGUMENT
		}
		var usedSlices uint32
		for _, existing := range i.computeInstances {
			usedSlices += existing.profile.SliceCount
		}
		if usedSlices+profile.SliceCount > uint32(i.profile.ComputeSlices) {
			return nil, nvml.ERROR_INSUFFICIENT_RESOURCES
		}
		i.gpu.computeInstanceCount++
		instance := &computeInstance{
			parent:  i,
			id:      len(i.computeInstances),
			profile: *profile,
			uuid:    fmt.Sprintf("MIG-%08d-0000-0000-0000-%012d", i.gpu.index, i.gpu.computeInstanceCount),
		}
		i.computeInstances = append(i.computeInstances, instance)
		return instance, nvml.SUCCESS
	})
}

func (i *gpuInstance) GetComputeInstances(profile *nvml.ComputeInstanceProfileInfo) ([]nvml.ComputeInstance, nvml.Return) {
	return i.gpu.query("GetComputeInstances", func() ([]nvml.ComputeInstance, nvml.Return) {
		var instances []nvml.ComputeInstance
		for _, instance := range i.computeInstances {
			if instance.profile.Id == profile.Id {
				instances = append(instances, instance)
			}
		}
		return instances, nvml.SUCCESS
	})
}

func (i *gpuInstance) GetComputeInstanceById(id int) (nvml.ComputeInstance, nvml.Return) {
	return i.gpu.query("GetComputeInstanceById", func() (nvml.ComputeInstance, nvml.Return) {
		return i.computeInstances[id], nvml.SUCCESS
	})
}

// computeInstance implements nvml.ComputeInstance.
type computeInstance struct {
	parent  *gpuInstance
	id      int
	profile nvml.ComputeInstanceProfileInfo
	uuid    string
}

func (c *computeInstance) GetInfo() (nvml.ComputeInstanceInfo, nvml.Return) {
	return c.parent.gpu.queryConstant("ComputeInstance.GetInfo", nvml.ComputeInstanceInfo{Id: uint32(c.id), ProfileId: c.profile.Id})
}

func (c *computeInstance) Destroy() nvml.Return {
	parent := c.parent
	return parent.gpu.execute("ComputeInstance.Destroy", func() nvml.Return {
		if slices.ContainsFunc(parent.gpu.processes, parent.containsProcess) {
			return nvml.ERROR_IN_USE
		}
		parent.computeInstances = slices.DeleteFunc(parent.computeInstances, func(other *computeInstance) bool { return other == c })
		return nvml.SUCCESS
	})
}

// migDevice implements nvml.Device for a compute instance.
type migDevice struct {
	nvml.Device
	*computeInstance
}

func (m *migDevice) IsMigDeviceHandle() (bool, nvml.Return)   { return true, nvml.SUCCESS }
func (m *migDevice) GetIndex() (int, nvml.Return)             { return m.parent.id, nvml.SUCCESS }
func (m *migDevice) GetUUID() (string, nvml.Return)           { return m.uuid, nvml.SUCCESS }
func (m *migDevice) GetGpuInstanceId() (int, nvml.Return)     { return m.parent.id, nvml.SUCCESS }
func (m *migDevice) GetComputeInstanceId() (int, nvml.Return) { return m.id, nvml.SUCCESS }

func (m *migDevice) GetDeviceHandleFromMigDeviceHandle() (nvml.Device, nvml.Return) {
	return m.parent.gpu, nvml.SUCCESS
}

func (m *migDevice) GetAttributes() (nvml.DeviceAttributes, nvml.Return) {
	return nvml.DeviceAttributes{MemorySizeMB: getMebibytes(m.parent.profile)}, nvml.SUCCESS
}

func (m *migDevice) GetComputeRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	return m.parent.gpu.queryProcesses("GetComputeRunningProcesses", m.parent.containsProcess)
}

func (m *migDevice) GetGraphicsRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	return nil, nvml.ERROR_NOT_SUPPORTED
}

func (m *migDevice) GetMPSComputeRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	return nil, nvml.SUCCESS
}
