package cuda

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// The major compute capabilities of GPU architectures.
const (
	MajorAmpere = 8
	MajorHopper = 9
)

// Info holds the properties of a GPU that CUDA reports.
type Info struct {
	UUID string
	// Address is the PCI address.
	Address string
	// Integrated is true if the GPU shares the memory of the CPU.
	Integrated bool
	// Major is the major version of the compute capability.
	Major int32
	// DriverVersion is the highest CUDA version that the driver supports, such as 13010 for CUDA 13.1.
	DriverVersion int32
	// SMs is zero before CUDA 12.4. Its Mechanism is never set.
	SMs v1alpha1.SMLayout
}

// GPU is a CUDA device.
type GPU struct {
	Info
	library *Library
	// device is the CUdevice.
	device int32
}

// ListGPUs returns the devices in the order of their CUDA ordinals.
func (l *Library) ListGPUs() ([]*GPU, error) {
	var count int32
	if err := l.checkResult("counting GPUs", l.cuDeviceGetCount(&count)); err != nil {
		return nil, err
	}
	var gpus []*GPU
	for ordinal := range count {
		gpu, err := l.describeGPU(ordinal)
		if err != nil {
			return nil, err
		}
		gpus = append(gpus, gpu)
	}
	return gpus, nil
}

func (l *Library) describeGPU(ordinal int32) (*GPU, error) {
	gpu := &GPU{library: l}
	if err := l.checkResult(fmt.Sprintf("finding GPU %d", ordinal), l.cuDeviceGet(&gpu.device, ordinal)); err != nil {
		return nil, err
	}
	var (
		uuid       [16]byte
		address    [32]byte
		integrated int32
	)
	versionResult := l.cuDriverGetVersion(&gpu.DriverVersion)
	uuidResult := l.cuDeviceGetUUID(&uuid, gpu.device)
	addressResult := l.cuDeviceGetPCIBusID(&address[0], int32(len(address)), gpu.device)
	integratedResult := l.cuDeviceGetAttribute(&integrated, attributeIntegrated, gpu.device)
	majorResult := l.cuDeviceGetAttribute(&gpu.Major, attributeComputeCapabilityMajor, gpu.device)
	code := findFirstFailure(versionResult, uuidResult, addressResult, integratedResult, majorResult)
	if err := l.checkResult(fmt.Sprintf("reading the properties of GPU %d", ordinal), code); err != nil {
		return nil, err
	}
	gpu.UUID = fmt.Sprintf("GPU-%x-%x-%x-%x-%x", uuid[:4], uuid[4:6], uuid[6:8], uuid[8:10], uuid[10:])
	gpu.Address = strings.ToLower(unix.ByteSliceToString(address[:]))
	gpu.Integrated = integrated != 0
	// A GPU whose SMs cannot be read is usable, but cannot be partitioned.
	if resource, err := gpu.readSMResource(); err == nil {
		gpu.SMs = newSMLayout(gpu.Info, resource)
	}
	return gpu, nil
}

func (g *GPU) readSMResource() (smResource, error) {
	if g.library.greenContextErr != nil {
		return smResource{}, g.library.greenContextErr
	}
	var resource smResource
	err := g.library.checkResult("reading the SMs", g.library.cuDeviceGetDevResource(g.device, &resource, resourceTypeSM))
	return resource, err
}

// newSMLayout returns the layout in resource. Drivers before CUDA 13 report only the SM count, so for them the
// partitioning constraints are those that NVIDIA documents for each architecture. Every Tegra has an alignment of 2.
func newSMLayout(info Info, resource smResource) v1alpha1.SMLayout {
	const cuda13 = 13000
	count := int32(resource.smCount)
	switch {
	case info.DriverVersion >= cuda13 && resource.minPartitionSize > 0 && resource.alignment > 0:
		return v1alpha1.SMLayout{Count: count, Minimum: int32(resource.minPartitionSize), Alignment: int32(resource.alignment)}
	case info.Major >= MajorHopper && !info.Integrated:
		return v1alpha1.SMLayout{Count: count, Minimum: 8, Alignment: 8}
	case info.Major == MajorAmpere:
		return v1alpha1.SMLayout{Count: count, Minimum: 4, Alignment: 2}
	default:
		return v1alpha1.SMLayout{Count: count, Minimum: 2, Alignment: 2}
	}
}
