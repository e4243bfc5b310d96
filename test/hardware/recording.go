package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/test/nvmlreplay"
)

const recordingVersion = 2

// recording is the output file.
type recording struct {
	Version      int                   `json:"version"`
	Outcomes     []outcome             `json:"outcomes"`
	Observations []recordedObservation `json:"observations"`
	// Calls are the NVML calls of all checks.
	Calls []nvmlreplay.Call `json:"calls"`
}

type checkStatus string

const (
	statusPassed  checkStatus = "passed"
	statusFailed  checkStatus = "FAILED"
	statusSkipped checkStatus = "skipped"
)

// outcome is the result of one check on one card.
type outcome struct {
	Card   string      `json:"card"`
	Check  string      `json:"check"`
	Status checkStatus `json:"status"`
	Detail string      `json:"detail"`
}

// observation is what the drivers report about a card while one tenant uses it.
type observation struct {
	Hardware   v1alpha1.Hardware `json:"hardware"`
	TenantVRAM size.Bytes        `json:"tenantVRAM"`
	MaxMHz     int               `json:"maxMHz"`
	NVLinks    topology.Links    `json:"nvLinks,omitzero"`
}

// recordedObservation is an observation together with every input that is needed to repeat it.
type recordedObservation struct {
	observation
	DriverName string            `json:"driverName"`
	TenantPID  int               `json:"tenantPID"`
	Calls      []nvmlreplay.Call `json:"calls,omitempty"`
	// Files and Links map a path to its content or to its target.
	Files map[string]string `json:"files"`
	Links map[string]string `json:"links"`
}

func (r *recording) write(out io.Writer) error {
	if err := json.NewEncoder(out).Encode(r); err != nil {
		return fmt.Errorf("writing the recording: %w", err)
	}
	return nil
}

// recordObservation observes the card with new drivers, so that the recording starts with their initialization.
func (c *cardUnderTest) recordObservation(ctx context.Context, tenantPID int) error {
	options := c.machine.nvidiaOptions
	options.ReadOnly = true
	options.InspectCUDA = nil
	recorder := nvmlreplay.NewRecorder()
	observed, err := observeCard(ctx, newDrivers(options, recorder), c.Address(), tenantPID)
	recorded := recordedObservation{
		observation: observed,
		DriverName:  c.getDriverName(),
		TenantPID:   tenantPID,
		Calls:       recorder.ListCalls(),
		Files:       map[string]string{},
		Links:       map[string]string{},
	}
	recorded.copyFiles(options.HostRoot, c.Address())
	c.recording.Observations = append(c.recording.Observations, recorded)
	return err
}

// observeCard reads the card at address. A recording and its replay both call it, so that they make the same calls.
func observeCard(ctx context.Context, drivers []device.Driver, address string, tenantPID int) (observation, error) {
	var devices []device.Device
	for _, driver := range drivers {
		listed, err := driver.ListDevices(ctx)
		if err != nil {
			return observation{}, err
		}
		devices = append(devices, listed...)
	}
	index := slices.IndexFunc(devices, func(gpu device.Device) bool { return gpu.Address() == address })
	if index < 0 {
		return observation{}, fmt.Errorf("no driver lists card %s", address)
	}

	card := &cardUnderTest{Device: devices[index]}
	hardware, hardwareErr := card.ReadHardware(ctx)
	vramByPID, usageErr := card.readUsage(ctx)
	observed := observation{Hardware: hardware, TenantVRAM: vramByPID[tenantPID]}
	if reader, ok := card.Device.(device.ClockReader); ok {
		// checkClocks reports the error.
		sample, _ := reader.ReadClocks(ctx)
		observed.MaxMHz = sample.GPU.MaxMHz
	}
	var linksErr error
	if reader, ok := card.Device.(device.LinkReader); ok {
		observed.NVLinks, linksErr = reader.ReadLinks(ctx)
	}
	return observed, cmp.Or(hardwareErr, usageErr, linksErr)
}

// listRecordedPatterns returns the files that the drivers read, relative to the host root. The list is explicit, because
// reading some other attributes of a PCI device has side effects.
func listRecordedPatterns(address string, tenantPID int) []string {
	patterns := []string{
		"proc/sys/kernel/osrelease",
		"proc/driver/nvidia/version",
		"sys/fs/cgroup/dmem.capacity",
		// The target of this link is the card's position in the PCI hierarchy.
		getPCIDevicePath(address),
		fmt.Sprintf("proc/%d/fd/*", tenantPID),
		fmt.Sprintf("proc/%d/fdinfo/*", tenantPID),
	}
	attributes := []string{
		"vendor", "device", "subsystem_vendor", "subsystem_device", "revision", "numa_node", "power/runtime_status",
		"tile0/gt0/freq0/*", "tile0/gt0/freq0/throttle/*", "drm/card*/gt/gt0/*",
		"hwmon/*/power*", "hwmon/*/energy*",
	}
	for _, attribute := range attributes {
		patterns = append(patterns, filepath.Join(getPCIDevicePath(address), attribute))
	}
	return patterns
}

func getPCIDevicePath(address string) string {
	return filepath.Join("sys/bus/pci/devices", address)
}

// copyFiles fills Files and Links. Most patterns apply to one driver only, so a file that cannot be read is omitted.
func (r *recordedObservation) copyFiles(hostRoot, address string) {
	for _, pattern := range listRecordedPatterns(address, r.TenantPID) {
		paths, _ := filepath.Glob(filepath.Join(hostRoot, pattern))
		for _, path := range paths {
			relativePath := strings.TrimPrefix(strings.TrimPrefix(path, hostRoot), "/")
			if target, err := os.Readlink(path); err == nil {
				r.Links[relativePath] = target
			} else if content, err := os.ReadFile(path); err == nil && utf8.Valid(content) {
				r.Files[relativePath] = string(content)
			}
		}
	}
}
