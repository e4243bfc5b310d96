package main

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/pkg/core/size"
)

// The names of Intel's kernel drivers.
const (
	driverXe   = "xe"
	driverI915 = "i915"
)

// Constants from the kernel headers xe_drm.h and i915_drm.h.
const (
	xeCreateRequest = 0xC0386441 // DRM_IOCTL_XE_GEM_CREATE
	// xeFirstVRAMPlacement has the bit of memory region 1. Region 0 is system memory.
	xeFirstVRAMPlacement = 1 << 1
	xeWriteCombined      = 2 // DRM_XE_GEM_CPU_CACHING_WC

	i915CreateRequest     = 0xC018647C // DRM_IOCTL_I915_GEM_CREATE_EXT
	i915MapOffsetRequest  = 0xC0206464 // DRM_IOCTL_I915_GEM_MMAP_OFFSET
	i915DeviceMemoryClass = 1          // I915_MEMORY_CLASS_DEVICE
	i915FixedMapping      = 4          // I915_MMAP_OFFSET_FIXED
)

// xeCreate is struct drm_xe_gem_create.
type xeCreate struct {
	_          uint64
	size       uint64
	placement  uint32
	_          [3]uint32
	cpuCaching uint16
	_          [3]uint16
	_          [2]uint64
}

// i915Create is struct drm_i915_gem_create_ext.
type i915Create struct {
	size       uint64
	handle     uint32
	_          uint32
	extensions *i915RegionList
}

// i915RegionList is struct drm_i915_gem_create_ext_memory_regions. The header of this extension is all zeros.
type i915RegionList struct {
	_           [36]byte
	regionCount uint32
	// region is a memory class and an instance.
	region *[2]uint16
}

// i915MapOffset is struct drm_i915_gem_mmap_offset.
type i915MapOffset struct {
	handle uint32
	_      uint32
	offset uint64
	flags  uint64
	_      uint64
}

// drmClient creates buffers in the VRAM of an Intel card with ioctls, so that it needs no user-space driver.
type drmClient struct {
	driverName     string
	renderNodePath string
	fd             int
}

func (c *drmClient) handleRequest(request tenantRequest) (tenantReply, error) {
	var err error
	switch {
	case request.Operation == operationOpen:
		c.fd, err = unix.Open(c.renderNodePath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	case request.Operation == operationAllocate && c.driverName == driverXe:
		err = c.createXeBuffer(request.Bytes)
	case request.Operation == operationAllocate:
		err = c.createI915Buffer(request.Bytes)
	default:
		err = errors.ErrUnsupported
	}
	if errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.ENOSPC) {
		return tenantReply{}, errAllocationDenied
	}
	if err != nil {
		return tenantReply{}, fmt.Errorf("operation %s on %s: %w", request.Operation, c.renderNodePath, err)
	}
	return tenantReply{}, nil
}

func (c *drmClient) createXeBuffer(amount size.Bytes) error {
	create := xeCreate{size: uint64(amount), placement: xeFirstVRAMPlacement, cpuCaching: xeWriteCombined}
	return c.issueIoctl(xeCreateRequest, unsafe.Pointer(&create))
}

// createI915Buffer creates a buffer and writes to it, because i915 allocates the memory only at the first access.
func (c *drmClient) createI915Buffer(amount size.Bytes) error {
	create := i915Create{
		size:       uint64(amount),
		extensions: &i915RegionList{regionCount: 1, region: &[2]uint16{i915DeviceMemoryClass, 0}},
	}
	if err := c.issueIoctl(i915CreateRequest, unsafe.Pointer(&create)); err != nil {
		return err
	}
	mapOffset := i915MapOffset{handle: create.handle, flags: i915FixedMapping}
	if err := c.issueIoctl(i915MapOffsetRequest, unsafe.Pointer(&mapOffset)); err != nil {
		return err
	}
	mapping, err := unix.Mmap(c.fd, int64(mapOffset.offset), int(amount), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	mapping[0] = 1
	return nil
}

func (c *drmClient) issueIoctl(request uintptr, argument unsafe.Pointer) error {
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.fd), request, uintptr(argument))
		if errno == 0 {
			return nil
		}
		if errno != unix.EINTR {
			return errno
		}
	}
}
