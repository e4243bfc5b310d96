package nvidia_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

func newJetsonHost(t *testing.T, productName string) *fakehost.Host {
	t.Helper()
	host := fakehost.New(t)
	const memTotalKiB = 7620 * 1024
	host.InstallJetson(productName, memTotalKiB)
	return host
}

func TestJetsonHardwareAndAccess(t *testing.T) {
	productNameByModel := map[string]string{
		"orin-nano": "NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super",
		"orin-agx":  "NVIDIA Jetson AGX Orin Developer Kit",
	}
	for expectedModel, productName := range productNameByModel {
		t.Run(expectedModel, func(t *testing.T) {
			host := newJetsonHost(t, productName)
			card, hardware := findOnlyCard(t, host, nvmlsim.New())
			fixture.RequireNoError(t,
				fixture.CheckValue("Model", hardware.Model, expectedModel),
				fixture.CheckValue("Address", hardware.Address, "17000000.gpu"),
				fixture.CheckValue("ComputeCapability", hardware.ComputeCapability, "8.7"),
				fixture.CheckValue("VRAM", size.FromQuantity(hardware.VRAM), 7620*size.Mi),
				fixture.CheckValue("UnifiedMemory", hardware.UnifiedMemory, true),
			)

			access, err := card.PrepareAccess(t.Context())
			fixture.RequireNoError(t, err)
			if diff := cmp.Diff([]string{"berth.sh/nvidia=tegra"}, access.CDIDevices); diff != "" {
				t.Errorf("Unexpected CDI devices (-expected +actual):\n%s", diff)
			}
			fixture.RequireNoError(t, fixture.CheckContains(host.ReadFile("run/cdi/berth-nvidia.json"),
				`"path":"/dev/nvmap"`,
				`"hostPath":"/usr/lib/aarch64-linux-gnu/nvidia/libcuda.so.1.1"`,
			))
		})
	}
}

func TestJetsonVRAMIsUnknownIfMeminfoIsTruncated(t *testing.T) {
	host := newJetsonHost(t, "NVIDIA Jetson AGX Orin")
	host.WriteFile("proc/meminfo", "MemTotal: 78")
	_, hardware := findOnlyCard(t, host, nvmlsim.New())
	fixture.RequireNoError(t, fixture.CheckValue("VRAM", hardware.VRAM, nil))
}

func TestJetsonClientsOfHardwareCapture(t *testing.T) {
	const clientsPath = "sys/kernel/debug/nvmap/iovmm/clients"
	content := fixture.ReadHardwareCapture(t, "nvmap-clients.txt")
	host := newJetsonHost(t, "NVIDIA Jetson AGX Orin")
	host.WriteFile(fakehost.JetsonDevfreqDir+"device/load", "840\n")
	card, _ := findOnlyCard(t, host, nvmlsim.New())
	reader := card.(device.UsageReader)

	t.Run("complete file", func(t *testing.T) {
		host.WriteFile(clientsPath, content)
		actual, err := reader.ListClients(t.Context())
		fixture.RequireNoError(t, err)
		expected := []device.Client{{PID: 1366348, VRAM: 114282496, Load: &device.Load{device.EngineCompute: 0.84}}}
		if diff := cmp.Diff(expected, actual); diff != "" {
			t.Errorf("Unexpected clients (-expected +actual):\n%s", diff)
		}
	})
	t.Run("total usage", func(t *testing.T) {
		host.WriteFile(clientsPath, content)
		usedVRAM, err := card.(device.VRAMPoller).ReadUsedVRAM(t.Context())
		fixture.RequireNoError(t, err, fixture.CheckValue("the used VRAM", usedVRAM, 114282496))
	})
	t.Run("truncated file", func(t *testing.T) {
		for length := range len(content) {
			host.WriteFile(clientsPath, content[:length])
			_, err := reader.ListClients(t.Context())
			fixture.RequireNoError(t, fixture.CheckContains(fmt.Sprint(err), "unknown format"))
		}
	})
}

func TestJetsonClientsWithUnusualCommands(t *testing.T) {
	testCases := map[string]string{
		"empty":                 "",
		"spaces":                "Web Content ",
		"newline":               "a 1 2K\ntotal",
		"multi-byte characters": "推理服务",
	}
	for name, command := range testCases {
		t.Run(name, func(t *testing.T) {
			host := newJetsonHost(t, "NVIDIA Jetson AGX Orin")
			host.SetNvmapClients(
				fakehost.NvmapClient{PID: 7, Command: command, Kibibytes: 1024},
				fakehost.NvmapClient{PID: 4194303, Command: "trtexec", Kibibytes: 2048},
			)
			card, _ := findOnlyCard(t, host, nvmlsim.New())

			actual, err := card.(device.UsageReader).ListClients(t.Context())
			fixture.RequireNoError(t, err)
			expected := []device.Client{{PID: 7, VRAM: size.Mi}, {PID: 4194303, VRAM: 2 * size.Mi}}
			if diff := cmp.Diff(expected, actual); diff != "" {
				t.Errorf("Unexpected clients (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestJetsonPowerModeIsReadThroughAbsoluteLink(t *testing.T) {
	host := newJetsonHost(t, "NVIDIA Jetson Orin Nano")
	host.SetPowerMode("25W", 918)
	_, hardware := findOnlyCard(t, host, nvmlsim.New())
	fixture.RequireNoError(t,
		fixture.CheckValue("PowerMode", hardware.PowerMode, "25W"),
		fixture.CheckValue("PowerCapWatts", hardware.PowerCapWatts, 25),
	)
}
