package fakehost

import (
	"fmt"
	"strings"
)

// JetsonDevfreqDir is the devfreq directory of a Jetson's GPU.
const JetsonDevfreqDir = "sys/class/devfreq/17000000.gpu/"

// nvpmodelConfigFormat takes the name and the maximum GPU frequency in Hz of mode 1.
const nvpmodelConfigFormat = `< PARAM TYPE=CLOCK NAME=GPU >
MAX_FREQ /sys/x
< POWER_MODEL ID=0 NAME=7W >
GPU MAX_FREQ 306000000
< POWER_MODEL ID=1 NAME=%s >
GPU MAX_FREQ %d
< PM_CONFIG DEFAULT=0 >
`

const hertzPerMHz = 1_000_000

// InstallJetson creates the files of a Jetson Orin with the given product name and RAM.
func (h *Host) InstallJetson(productName string, memoryKiB int) {
	h.t.Helper()
	const (
		csvDir         = "etc/nvidia-container-runtime/host-files-for-container.d/"
		libraryDir     = "/usr/lib/aarch64-linux-gnu/"
		cudaLibrary    = libraryDir + "nvidia/libcuda.so.1.1"
		cudaLink       = libraryDir + "libcuda.so"
		vulkanManifest = libraryDir + "nvidia/nvidia_icd.json"
		vulkanLink     = "/etc/vulkan/icd.d/nvidia_icd.json"
	)
	h.installCDIHook()
	h.WriteFile("etc/nv_tegra_release", "# R36 (release), REVISION: 5.2\n")
	h.WriteFile("sys/firmware/devicetree/base/model", productName+"\x00")
	// The video decoder has a devfreq directory too, which sorts before that of the GPU.
	h.WriteFile("sys/class/devfreq/15480000.nvdec/cur_freq", "115200000\n")
	h.WriteFile(JetsonDevfreqDir+"cur_freq", "306000000\n")
	h.WriteFile("proc/meminfo", fmt.Sprintf("MemTotal: %d kB\n", memoryKiB))
	h.CreateDevice("dev/nvmap", 10, 123)
	h.WriteFile(cudaLibrary, "")
	h.WriteFile(csvDir+"devices.csv", "dev, /dev/nvmap\n")
	h.WriteFile(vulkanManifest, "{}")
	// Jetson Linux installs both relative and absolute links.
	h.CreateSymlink(cudaLink, "nvidia/libcuda.so")
	h.CreateSymlink(libraryDir+"nvidia/libcuda.so", "libcuda.so.1.1")
	h.CreateSymlink(vulkanLink, vulkanManifest)
	h.WriteFile(csvDir+"drivers.csv", "lib, "+cudaLibrary+"\nsym, "+cudaLink+"\nsym, "+vulkanLink+"\n")
}

// SetPowerMode activates a power mode with the given name and maximum GPU frequency, and makes the GPU idle.
func (h *Host) SetPowerMode(name string, maxMHz int) {
	h.t.Helper()
	maxHertz := maxMHz * hertzPerMHz
	// Jetson Linux selects the configuration of the module with an absolute link.
	const configPath = "/etc/nvpmodel/nvpmodel_p3767_0003.conf"
	h.WriteFile(configPath, fmt.Sprintf(nvpmodelConfigFormat, name, maxHertz))
	h.CreateSymlink("etc/nvpmodel.conf", configPath)
	h.WriteFile("var/lib/nvpmodel/status", "pmode:0001")
	h.WriteFile(JetsonDevfreqDir+"available_frequencies", "306000000 510000000 612000000 918000000 1020000000\n")
	h.WriteFile(JetsonDevfreqDir+"min_freq", "306000000\n")
	h.WriteFile(JetsonDevfreqDir+"max_freq", fmt.Sprintln(maxHertz))
	h.SetNvmapClients()
	h.SetJetsonReadings(0, 306, 5)
}

// SetJetsonReadings sets the load and the frequency of the GPU, and the power usage of the board.
func (h *Host) SetJetsonReadings(loadPercent, mhz, watts int) {
	h.t.Helper()
	const (
		powerMonitorDir = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1/"
		volts           = 5
	)
	h.WriteFile(powerMonitorDir+"in1_label", "VDD_IN\n")
	h.WriteFile(powerMonitorDir+"in1_input", fmt.Sprintln(volts*1000))
	h.WriteFile(powerMonitorDir+"curr1_input", fmt.Sprintln(watts*1000/volts))
	h.WriteFile(JetsonDevfreqDir+"cur_freq", fmt.Sprintln(mhz*hertzPerMHz))
	// The load is in tenths of a percent.
	h.WriteFile(JetsonDevfreqDir+"device/load", fmt.Sprintln(loadPercent*10))
}

// NvmapClient is a process that has opened nvmap, the memory manager of a Jetson.
type NvmapClient struct {
	PID int
	// Command may be any string of up to 15 bytes, because a process can set its own.
	Command   string
	Kibibytes int
}

// SetNvmapClients replaces nvmap's table of clients.
func (h *Host) SetNvmapClients(clients ...NvmapClient) {
	h.t.Helper()
	const columnWidth = 18
	var table strings.Builder
	fmt.Fprintf(&table, "%-18s %18s %8s %11s\n", "CLIENT", "PROCESS", "PID", "SIZE")
	totalKibibytes := 0
	for _, client := range clients {
		// The kernel pads by bytes, and fmt by characters.
		paddedCommand := strings.Repeat(" ", columnWidth-len(client.Command)) + client.Command
		fmt.Fprintf(&table, "%-18s %s %8d %10dK\n", "user", paddedCommand, client.PID, client.Kibibytes)
		totalKibibytes += client.Kibibytes
	}
	fmt.Fprintf(&table, "%-18s %18s %8s %10dK\n", "total", "", "", totalKibibytes)
	h.WriteFile("sys/kernel/debug/nvmap/iovmm/clients", table.String())
}
