package nvidia

import (
	"context"
	"regexp"
	"strconv"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/cgroup"
)

// regionNamePattern captures the PCI domain, bus and device in the name of a dmem region. R610 names a region
// nvidia/0000:af:00/vidmem, and later drivers nvidia/00000000:AF:00.0/vidmem.
var regionNamePattern = regexp.MustCompile(`^nvidia/([[:xdigit:]]{1,8}):([[:xdigit:]]{2}):([[:xdigit:]]{2})(?:\.0)?/vidmem$`)

var _ device.CgroupUsageReader = (*card)(nil)

// regionLookup is the result of a search for the dmem region of a card.
type regionLookup struct {
	// region is nil if the driver does not charge the card's memory to dmem.
	region *cgroup.Region
}

// ReadCgroupUsage implements device.CgroupUsageReader. The usage is unknown unless the driver charges it to dmem.
func (c *card) ReadCgroupUsage(_ context.Context, cgroupsPath string) (current, peak size.Bytes) {
	region := c.findRegion()
	if region == nil {
		return 0, 0
	}
	return region.ReadUsage(cgroupsPath)
}

// findRegion returns the dmem region of the card, or nil. It reuses the result of the latest refreshRegion.
func (c *card) findRegion() *cgroup.Region {
	if lookup := c.regionLookup.Load(); lookup != nil {
		return lookup.region
	}
	return c.refreshRegion()
}

// refreshRegion reads the node's dmem regions, and returns that of the card, or nil.
func (c *card) refreshRegion() *cgroup.Region {
	// Most nodes have no dmem controller, which is equivalent to having no region.
	capacities, _ := cgroup.ReadRegions(c.cgroupRoot())
	lookup := &regionLookup{}
	for name := range capacities {
		if parseRegionAddress(name) == c.address {
			lookup.region = cgroup.NewRegion(c.cgroupRoot(), name)
		}
	}
	c.regionLookup.Store(lookup)
	return lookup.region
}

// parseRegionAddress returns the PCI address in the name of a dmem region, in the format of card.Address. The result is
// "" for a region of another driver.
func parseRegionAddress(regionName string) string {
	match := regionNamePattern.FindStringSubmatch(regionName)
	if match == nil {
		return ""
	}
	// The pattern accepts only valid numbers.
	domain, _ := strconv.ParseUint(match[1], 16, 32)
	bus, _ := strconv.ParseUint(match[2], 16, 32)
	slot, _ := strconv.ParseUint(match[3], 16, 32)
	return formatPCIAddress(nvml.PciInfo{Domain: uint32(domain), Bus: uint32(bus), Device: uint32(slot)})
}
