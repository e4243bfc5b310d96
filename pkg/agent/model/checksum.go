package model

import (
	"fmt"
	"hash/crc32"

	"github.com/berth-sh/berth/pkg/device"
)

// ChecksumSeparator separates the checksums of a container's grants in Container.DeviceChecksum.
const ChecksumSeparator = ","

// ComputeDeviceChecksum returns a checksum of the devices in access, or "" if access has none. Comparing checksums
// shows whether a container's device nodes still refer to the device that it was granted.
//
// Running containers carry the checksum in an annotation, so its input must not change, including the order of the
// fields of device.Node. Otherwise an upgraded agent stops every container that has device nodes.
func ComputeDeviceChecksum(access device.Access) string {
	if len(access.Nodes) == 0 && len(access.CDIDevices) == 0 && access.InstanceID == "" {
		return ""
	}
	input := fmt.Append(nil, access.Nodes, access.CDIDevices, access.InstanceID)
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(input))
}
