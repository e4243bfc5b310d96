package main

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/intel"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlreplay"
	"github.com/berth-sh/berth/test/nvmlsim"
)

//nolint:gochecknoglobals // Test flags must exist before the tests start.
var recordingPath = flag.String("recording", "", "The absolute path of an output file of berth-hardware-test, to replay.")

// TestRecordings runs the current drivers on the replies in a recording, and expects the recorded results.
func TestRecordings(t *testing.T) {
	if *recordingPath == "" {
		t.Skip("-recording is not set")
	}
	content, err := os.ReadFile(*recordingPath)
	RequireNoError(t, err)
	var decoded recording
	RequireNoError(t, json.Unmarshal(content, &decoded), CheckValue("version", decoded.Version, recordingVersion))
	if len(decoded.Observations) == 0 {
		t.Fatalf("%s has no observation", *recordingPath)
	}
	for _, recorded := range decoded.Observations {
		t.Run(recorded.Hardware.Model, func(t *testing.T) { requireSameObservation(t, recorded) })
	}
}

func requireSameObservation(t *testing.T, recorded recordedObservation) {
	t.Helper()
	host := fakehost.New(t)
	address := recorded.Hardware.Address
	if recorded.Hardware.Vendor == v1alpha1.VendorNVIDIA {
		host.InstallNVIDIA("", nvmlsim.DriverVersion, 1)
	} else {
		// The reply to the memory query is not recorded, so the size comes from the fake's dmem region.
		vram := size.FromQuantity(recorded.Hardware.VRAM)
		host.SetIntelGPUs(fakehost.IntelGPU{Address: address, Driver: recorded.DriverName, VRAM: vram})
	}
	host.AddProcess(recorded.TenantPID, "tenant", "")
	// A recording may come from anyone, so its paths are confined to the fake host.
	root, err := os.OpenRoot(host.Root)
	RequireNoError(t, err)
	defer root.Close() //nolint:errcheck // The directory is only read.
	for path, content := range recorded.Files {
		RequireNoError(t, root.MkdirAll(filepath.Dir(path), 0o755), root.WriteFile(path, []byte(content), 0o644))
	}
	for path, target := range recorded.Links {
		if path == getPCIDevicePath(address) {
			// The card's attributes have been written to a directory at this path, which becomes the link's target.
			targetPath := filepath.Join(filepath.Dir(path), target)
			RequireNoError(t, root.MkdirAll(filepath.Dir(targetPath), 0o755), root.Rename(path, targetPath))
		}
		RequireNoError(t, root.MkdirAll(filepath.Dir(path), 0o755), root.Symlink(target, path))
	}

	replayer := nvmlreplay.NewReplayer(recorded.Calls)
	drivers := newDrivers(nvidia.Options{HostRoot: host.Root, LoadNVML: replayer.Load}, nvmlreplay.NewRecorder())
	actual, err := observeCard(t.Context(), drivers, address, recorded.TenantPID)

	RequireNoError(t, replayer.Err(), err)
	if diff := cmp.Diff(recorded.observation, actual); diff != "" {
		t.Errorf("Unexpected observation (-recorded +replayed):\n%s", diff)
	}
}

func TestIntelObservationIsReplayed(t *testing.T) {
	const tenantPID = 1 << 23
	gpu := fakehost.IntelGPU{Address: "0000:03:00.0", PCIID: "e211", VRAM: 24 * size.Gi}
	gpu.Location = fakehost.PCILocation{ParentPath: "pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:01.0"}
	host := fakehost.New(t)
	host.SetIntelGPUs(gpu)
	host.AddProcess(tenantPID, "tenant", "")
	host.AddFileDescriptor(tenantPID, 3, gpu.RenderNodePath(), gpu.FormatFDInfo(1, 256*size.Mi, 0))
	devices, err := intel.NewDriver(host.Root).ListDevices(t.Context())
	RequireNoError(t, err)
	card := &cardUnderTest{
		Device:    devices[0],
		machine:   machine{nvidiaOptions: nvidia.Options{HostRoot: host.Root}},
		recording: &recording{},
	}

	RequireNoError(t, card.recordObservation(t.Context(), tenantPID))

	recorded := card.recording.Observations[0]
	RequireNoError(t, CheckValue("recorded usage", recorded.TenantVRAM, 256*size.Mi))
	RequireNoError(t, CheckValue("recorded switch", recorded.Hardware.Topology.PCIeSwitch, "0000:01:00.0"))
	requireSameObservation(t, recorded)
}
