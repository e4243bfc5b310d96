package intel

import (
	"encoding/binary"
	"fmt"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
)

const testAddress = "0000:03:00.0"

func uint32At(base unsafe.Pointer, offset int) *uint32 {
	return (*uint32)(unsafe.Add(base, offset))
}

func pointerAt(base unsafe.Pointer, offset int) unsafe.Pointer {
	return *(*unsafe.Pointer)(unsafe.Add(base, offset))
}

// newFakeIoctl answers the memory queries of both drivers with one system memory region, and one VRAM region per tile.
// It uses the literal offsets of the kernel headers, so that a mistake in the structs of query.go fails the test.
func newFakeIoctl(tileSizes ...size.Bytes) ioctlFunc {
	return func(_, request uintptr, argument unsafe.Pointer) error {
		switch {
		// xe: drm_xe_device_query has the query ID at offset 8, the buffer size at 12 and the buffer at 16.
		case request == 0xC0286440 && *uint32At(argument, 8) == 1:
			writeReply(encodeRegions(8, tileSizes), pointerAt(argument, 16), uint32At(argument, 12))
			// i915: drm_i915_query has the item count at offset 0 and a pointer to the items at 8. An item has the query ID
		// at offset 0, the buffer size at 8 and the buffer at 16.
		case request == 0xC0106479 && *uint32At(argument, 0) == 1 && *uint32At(pointerAt(argument, 8), 0) == 4:
			item := pointerAt(argument, 8)
			writeReply(encodeRegions(16, tileSizes), pointerAt(item, 16), uint32At(item, 8))
		default:
			return unix.EINVAL
		}
		return nil
	}
}

// encodeRegions returns a reply that has one system memory region (class 0), and one VRAM region (class 1) for each of
// tileSizes.
func encodeRegions(headerSize int, tileSizes []size.Bytes) []byte {
	header := make([]byte, headerSize)
	binary.NativeEndian.PutUint32(header, uint32(1+len(tileSizes)))
	reply := appendRegion(header, 0, 64*size.Gi)
	for _, tileSize := range tileSizes {
		reply = appendRegion(reply, 1, tileSize)
	}
	return reply
}

// appendRegion appends an 88-byte record, which has the memory class at offset 0 and the total size at offset 8.
func appendRegion(reply []byte, memoryClass uint16, totalSize size.Bytes) []byte {
	record := make([]byte, 88)
	binary.NativeEndian.PutUint16(record, memoryClass)
	binary.NativeEndian.PutUint64(record[8:], uint64(totalSize))
	return append(reply, record...)
}

// writeReply copies as much of reply as fits into buffer, and sets bufferSize to the full length, as the kernel does.
func writeReply(reply []byte, buffer unsafe.Pointer, bufferSize *uint32) {
	copy(unsafe.Slice((*byte)(buffer), *bufferSize), reply)
	*bufferSize = uint32(len(reply))
}

// newConstantIoctl returns err from every call, and writes no reply.
func newConstantIoctl(err error) ioctlFunc {
	return func(uintptr, uintptr, unsafe.Pointer) error { return err }
}

// describeCards returns a summary or the error of each card of host.
func describeCards(t *testing.T, host *fakehost.Host, ioctl ioctlFunc) []string {
	t.Helper()
	driver := NewDriver(host.Root)
	driver.ioctl = ioctl
	cards, err := driver.ListDevices(t.Context())
	fixture.RequireNoError(t, err)

	var descriptions []string
	for _, c := range cards {
		hardware, err := c.ReadHardware(t.Context())
		if err != nil {
			descriptions = append(descriptions, err.Error())
			continue
		}
		descriptions = append(descriptions, fmt.Sprintf("%s %v integrated=%t", hardware.Model, hardware.VRAM, hardware.Integrated))
	}
	return descriptions
}

func TestReadHardware(t *testing.T) {
	arcB580 := fakehost.IntelGPU{Address: testAddress}
	testCases := map[string]struct {
		gpu        fakehost.IntelGPU
		ioctl      ioctlFunc
		attributes map[string]string
		expected   string
	}{
		"xe": {
			gpu:      arcB580,
			ioctl:    newFakeIoctl(12216 * size.Mi),
			expected: "arc-b580 12216Mi integrated=false",
		},
		"i915": {
			gpu:      fakehost.IntelGPU{Address: testAddress, Driver: "i915", PCIID: "56a0"},
			ioctl:    newFakeIoctl(16288 * size.Mi),
			expected: "arc-a770 16288Mi integrated=false",
		},
		"unknown model with two tiles": {
			gpu:      fakehost.IntelGPU{Address: testAddress, PCIID: "0bd5"},
			ioctl:    newFakeIoctl(64*size.Gi, 64*size.Gi),
			expected: "intel-0bd5 128Gi integrated=false",
		},
		"integrated GPU": {
			gpu:      fakehost.IntelGPU{Address: "0000:00:02.0", PCIID: "64a0"},
			ioctl:    newFakeIoctl(),
			expected: "intel-64a0 <nil> integrated=true",
		},
		"unsupported query falls back to dmem": {
			gpu:      fakehost.IntelGPU{Address: testAddress, VRAM: 10 * size.Gi},
			ioctl:    newConstantIoctl(unix.ENOTTY),
			expected: "arc-b580 10Gi integrated=false",
		},
		"unsupported query without dmem": {
			gpu:      arcB580,
			ioctl:    newConstantIoctl(unix.ENOTTY),
			expected: "arc-b580 <nil> integrated=false",
		},
		"wedged card": {
			gpu:      arcB580,
			ioctl:    newConstantIoctl(unix.ECANCELED),
			expected: "declared the card wedged",
		},
		"empty reply": {
			gpu:      arcB580,
			ioctl:    newConstantIoctl(nil),
			expected: "0 bytes is in an unknown format",
		},
		"survivability mode": {
			gpu:        arcB580,
			ioctl:      newFakeIoctl(size.Gi),
			attributes: map[string]string{"survivability_mode": "Runtime\n"},
			expected:   "firmware must be flashed",
		},
		"truncated PCI ID": {
			gpu:        arcB580,
			ioctl:      newFakeIoctl(size.Gi),
			attributes: map[string]string{"device": "0xe2"},
			expected:   "PCI device is in an unknown",
		},
		"truncated device number": {
			gpu:        arcB580,
			ioctl:      newFakeIoctl(size.Gi),
			attributes: map[string]string{"drm/renderD128/dev": "226:"},
			expected:   "renderD128 is in an unknown",
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			host := fakehost.New(t)
			host.SetIntelGPUs(tc.gpu)
			for attribute, content := range tc.attributes {
				host.WriteFile(tc.gpu.SysfsPath()+"/"+attribute, content)
			}
			actual := fmt.Sprint(describeCards(t, host, tc.ioctl))
			fixture.RequireNoError(t, fixture.CheckContains(actual, tc.expected))
		})
	}
}

func TestListDevicesSkipsVirtualFunctionsAndKeepsFaultyCards(t *testing.T) {
	faulty := fakehost.IntelGPU{Address: "0000:03:00.0"}
	healthy := fakehost.IntelGPU{Address: "0000:04:00.0", Index: 1}
	virtualFunction := fakehost.IntelGPU{Address: "0000:04:00.1", Index: 2}
	host := fakehost.New(t)
	host.SetIntelGPUs(faulty, healthy, virtualFunction)
	host.CreateSymlink(virtualFunction.SysfsPath()+"/physfn", "../"+healthy.Address)
	host.RemoveAll(faulty.SysfsPath(), "drm/renderD128")

	expected := []string{"the card has no render node", "arc-b580 1Gi integrated=false"}
	if diff := cmp.Diff(expected, describeCards(t, host, newFakeIoctl(size.Gi))); diff != "" {
		t.Errorf("Unexpected cards (-expected +actual):\n%s", diff)
	}
}

func TestReadHardwareWithCapturedDmemCapacity(t *testing.T) {
	otherVendorRegion := fixture.ReadHardwareCapture(t, "dmem.capacity.amdgpu-w7900.txt")
	intelRegion := fixture.ReadHardwareCapture(t, "dmem.capacity.xe-b60.txt")
	host := fakehost.New(t)
	host.SetIntelGPUs(fakehost.IntelGPU{Address: "0000:08:00.0", PCIID: "e211"})
	host.WriteFile(fakehost.CgroupRoot+"/dmem.capacity", otherVendorRegion+intelRegion)

	expected := []string{"arc-pro-b60 24480Mi integrated=false"}
	if diff := cmp.Diff(expected, describeCards(t, host, newConstantIoctl(unix.ENOTTY))); diff != "" {
		t.Errorf("Unexpected cards (-expected +actual):\n%s", diff)
	}
}
