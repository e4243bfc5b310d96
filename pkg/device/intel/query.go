package intel

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/pkg/core/size"
)

// The memory region queries, from the kernel headers xe_drm.h and i915_drm.h.
const (
	xeQueryRequest       = 0xC0286440 // DRM_IOCTL_XE_DEVICE_QUERY
	xeQueryMemoryRegions = 1          // DRM_XE_DEVICE_QUERY_MEM_REGIONS
	xeReplyHeaderSize    = 8

	i915QueryRequest       = 0xC0106479 // DRM_IOCTL_I915_QUERY
	i915QueryMemoryRegions = 4          // DRM_I915_QUERY_MEMORY_REGIONS
	i915ReplyHeaderSize    = 16

	// The reply of both drivers is a header that starts with the number of regions, followed by one record per region.
	// A record starts with the memory class.
	regionRecordSize      = 88
	regionTotalSizeOffset = 8
	memoryClassVRAM       = 1
)

// The following structs mirror those of the kernel, which stores pointers in 64-bit fields. Berth supports only 64-bit
// architectures.

// xeQuery is struct drm_xe_device_query.
type xeQuery struct {
	extensions uint64
	query      uint32
	size       uint32
	data       *byte
	_          [2]uint64
}

// i915Query is struct drm_i915_query.
type i915Query struct {
	itemCount uint32
	flags     uint32
	items     *i915QueryItem
}

// i915QueryItem is struct drm_i915_query_item.
type i915QueryItem struct {
	query uint64
	// length is a negated errno if the query failed.
	length int32
	_      uint32
	data   *byte
}

// ioctlFunc issues an ioctl.
type ioctlFunc func(fd, request uintptr, argument unsafe.Pointer) error

// ioctl issues the system call, and retries it after an interruption.
func ioctl(fd, request uintptr, argument unsafe.Pointer) error {
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument))
		if errno == 0 {
			return nil
		}
		if errno != unix.EINTR {
			return errno
		}
	}
}

// queryVRAM returns the total size of the VRAM regions that the driver reports for the render node at path.
func queryVRAM(ioctl ioctlFunc, driver kernelDriver, path string) (size.Bytes, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close() //nolint:errcheck // The file is only read.

	queryRegions := queryXeRegions
	headerSize := xeReplyHeaderSize
	if driver == driverI915 {
		queryRegions = queryI915Regions
		headerSize = i915ReplyHeaderSize
	}
	// A query without a buffer returns the size of the reply.
	replySize, err := queryRegions(ioctl, file.Fd(), nil)
	if err != nil {
		return 0, err
	}
	reply := make([]byte, replySize)
	if _, err := queryRegions(ioctl, file.Fd(), reply); err != nil {
		return 0, err
	}
	return sumVRAMRegions(reply, headerSize)
}

func queryXeRegions(ioctl ioctlFunc, fd uintptr, reply []byte) (replySize int, err error) {
	query := xeQuery{query: xeQueryMemoryRegions, size: uint32(len(reply)), data: unsafe.SliceData(reply)}
	if err := ioctl(fd, xeQueryRequest, unsafe.Pointer(&query)); err != nil {
		return 0, err
	}
	return int(query.size), nil
}

func queryI915Regions(ioctl ioctlFunc, fd uintptr, reply []byte) (replySize int, err error) {
	item := i915QueryItem{query: i915QueryMemoryRegions, length: int32(len(reply)), data: unsafe.SliceData(reply)}
	query := i915Query{itemCount: 1, items: &item}
	if err := ioctl(fd, i915QueryRequest, unsafe.Pointer(&query)); err != nil {
		return 0, err
	}
	if item.length < 0 {
		return 0, unix.Errno(-item.length)
	}
	return int(item.length), nil
}

func sumVRAMRegions(reply []byte, headerSize int) (size.Bytes, error) {
	if !hasValidLength(reply, headerSize) {
		return 0, fmt.Errorf("a reply of %d bytes is in an unknown format", len(reply))
	}
	var total size.Bytes
	for record := range slices.Chunk(reply[headerSize:], regionRecordSize) {
		if binary.NativeEndian.Uint16(record) == memoryClassVRAM {
			total += size.Bytes(binary.NativeEndian.Uint64(record[regionTotalSizeOffset:]))
		}
	}
	return total, nil
}

// hasValidLength reports whether reply consists of a header and exactly the number of records that the header states.
func hasValidLength(reply []byte, headerSize int) bool {
	if len(reply) < headerSize {
		return false
	}
	regionCount := int(binary.NativeEndian.Uint32(reply))
	return len(reply) == headerSize+regionCount*regionRecordSize
}
