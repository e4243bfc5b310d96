package nvidia

import (
	"context"
	"errors"
	"fmt"
	"slices"

	nvdevice "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device"
)

var _ device.MIGManager = (*card)(nil)

// gpuInstance is a MIG GPU instance with its compute instances. Berth creates one compute instance in each GPU instance.
type gpuInstance struct {
	placement        v1alpha1.MIGInstance
	id               int
	handle           nvml.GpuInstance
	computeInstances []nvml.ComputeInstance
	// hasFullSizeComputeInstance is true if one compute instance has all slices of the GPU instance.
	hasFullSizeComputeInstance bool
}

func (c *card) listGPUInstances(gpu nvdevice.Device) ([]gpuInstance, error) {
	profiles, err := c.listMIGProfiles(gpu)
	if err != nil {
		return nil, err
	}
	var instances []gpuInstance
	for _, profile := range profiles {
		handles, ret := gpu.GetGpuInstances(&profile.nvmlInfo)
		if ret != nvml.SUCCESS {
			return nil, toError(ret, "listing MIG instances")
		}
		for _, handle := range handles {
			instance, err := readGPUInstance(handle, profile)
			if err != nil {
				return nil, err
			}
			instances = append(instances, instance)
		}
	}
	return instances, nil
}

func readGPUInstance(handle nvml.GpuInstance, profile migProfile) (gpuInstance, error) {
	info, ret := handle.GetInfo()
	if ret != nvml.SUCCESS {
		return gpuInstance{}, toError(ret, "reading a MIG instance")
	}
	instance := gpuInstance{
		placement: v1alpha1.MIGInstance{
			Profile: profile.Name,
			Start:   int32(info.Placement.Start),
			Size:    int32(info.Placement.Size),
		},
		id:     int(info.Id),
		handle: handle,
	}
	for _, computeProfile := range listComputeProfiles(handle) {
		computeInstances, ret := handle.GetComputeInstances(&computeProfile)
		if ret != nvml.SUCCESS {
			return gpuInstance{}, toError(ret, "listing compute instances")
		}
		instance.computeInstances = append(instance.computeInstances, computeInstances...)
		if len(computeInstances) > 0 && computeProfile.SliceCount == profile.nvmlInfo.SliceCount {
			instance.hasFullSizeComputeInstance = true
		}
	}
	return instance, nil
}

// ListInstances implements device.MIGManager.
func (c *card) ListInstances(context.Context) ([]device.Instance, error) {
	return c.queryGPU(c.readInstances)
}

func (c *card) readInstances(gpu nvdevice.Device) ([]device.Instance, error) {
	gpuInstances, err := c.listGPUInstances(gpu)
	if err != nil {
		return nil, err
	}
	instances := make([]device.Instance, len(gpuInstances))
	for i := range gpuInstances {
		instances[i].MIGInstance = gpuInstances[i].placement
	}
	// NVML reports the UUID and the processes on the MIG device of each compute instance.
	err = gpu.VisitMigDevices(func(_ int, migDevice nvdevice.MigDevice) error {
		id, idRet := migDevice.GetGpuInstanceId()
		uuid, uuidRet := migDevice.GetUUID()
		if err := errors.Join(toError(idRet, "reading a GPU instance ID"), toError(uuidRet, "reading a MIG UUID")); err != nil {
			return err
		}
		index := slices.IndexFunc(gpuInstances, func(instance gpuInstance) bool { return instance.id == id })
		if index < 0 {
			return nil
		}
		if gpuInstances[index].hasFullSizeComputeInstance {
			instances[index].ID = uuid
		}
		if !isKnownIdle(migDevice) {
			instances[index].Busy = true
		}
		return nil
	})
	return instances, err
}

// isKnownIdle reports whether migDevice has no processes. The result is false if they cannot be listed.
func isKnownIdle(migDevice nvdevice.MigDevice) bool {
	computeProcesses, ret := migDevice.GetComputeRunningProcesses()
	// Most profiles do not support graphics.
	graphicsProcesses, _ := migDevice.GetGraphicsRunningProcesses()
	return ret == nvml.SUCCESS && len(computeProcesses) == 0 && len(graphicsProcesses) == 0
}

// CreateInstance implements device.MIGManager.
func (c *card) CreateInstance(_ context.Context, instance v1alpha1.MIGInstance) error {
	return c.withGPU(func(gpu nvdevice.Device) error {
		profiles, err := c.listMIGProfiles(gpu)
		if err != nil {
			return err
		}
		index := slices.IndexFunc(profiles, func(profile migProfile) bool { return profile.Name == instance.Profile })
		if index < 0 {
			return device.ErrIllegalPlacement
		}
		placement := nvml.GpuInstancePlacement{Start: uint32(instance.Start), Size: uint32(instance.Size)}
		handle, ret := gpu.CreateGpuInstanceWithPlacement(&profiles[index].nvmlInfo, &placement)
		if ret == nvml.ERROR_INSUFFICIENT_RESOURCES {
			return device.ErrPlacementUnavailable
		}
		if ret != nvml.SUCCESS {
			return toError(ret, "creating the GPU instance")
		}
		if err := createFullSizeComputeInstance(handle, profiles[index]); err != nil {
			return fmt.Errorf("%w: %w", device.ErrPartiallyCreated, err)
		}
		return nil
	})
}

func createFullSizeComputeInstance(handle nvml.GpuInstance, profile migProfile) error {
	computeProfile, ok := findFullSizeComputeProfile(handle, profile.nvmlInfo.SliceCount)
	if !ok {
		return fmt.Errorf("%s has no compute instance profile with %d slices", profile.Name, profile.ComputeSlices)
	}
	_, ret := handle.CreateComputeInstance(&computeProfile)
	if ret != nvml.SUCCESS {
		return fmt.Errorf("creating the compute instance: %w", ret)
	}
	return nil
}

// DestroyInstance implements device.MIGManager.
func (c *card) DestroyInstance(_ context.Context, instance v1alpha1.MIGInstance) error {
	return c.withGPU(func(gpu nvdevice.Device) error {
		gpuInstances, err := c.listGPUInstances(gpu)
		if err != nil {
			return err
		}
		index := slices.IndexFunc(gpuInstances, func(existing gpuInstance) bool { return existing.placement == instance })
		if index < 0 {
			return device.ErrInstanceNotFound
		}
		if err := gpuInstances[index].destroy(); err != nil {
			return err
		}
		return c.session.cdiSpec.removeDevice(c.formatCDIDeviceName(instance))
	})
}

// destroy destroys the compute instances, and then the GPU instance.
func (i *gpuInstance) destroy() error {
	for _, computeInstance := range i.computeInstances {
		ret := computeInstance.Destroy()
		if ret == nvml.ERROR_IN_USE {
			return device.ErrInstanceInUse
		}
		if ret != nvml.SUCCESS {
			return toError(ret, "destroying the compute instance")
		}
	}
	return toError(i.handle.Destroy(), "destroying the GPU instance")
}
