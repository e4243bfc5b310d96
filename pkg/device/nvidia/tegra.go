package nvidia

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/NVIDIA/go-nvlib/pkg/nvlib/info"
	"github.com/prometheus/procfs"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
	"github.com/berth-sh/berth/pkg/device/nvidia/jetson"
)

const (
	// tegraGPUIndex identifies the only GPU of a Jetson to the CDI generator.
	tegraGPUIndex = "0"
	devfreqDir    = "sys/class/devfreq"
)

// nvgpuAddressPattern matches the platform address of a GPU on the nvgpu driver.
var nvgpuAddressPattern = regexp.MustCompile(`^[0-9a-f]+\.(gpu|ga10b|gv11b|gp10b)$`)

// tegraCard is the GPU of a Jetson on the nvgpu driver, for which NVML reports too little to be usable. Jetson Thor uses
// NVIDIA's standard driver, so its GPU has the type card instead.
type tegraCard struct {
	*jetson.Board
	hostRoot  string
	cdiSpec   *cdiSpecWriter
	inspector *cudaInspector
	// isJetson reports whether the node is a Jetson on either driver. The result is cached.
	isJetson func() bool
}

var (
	_ device.Device          = (*tegraCard)(nil)
	_ device.DriverDescriber = (*tegraCard)(nil)
)

func newTegraCard(opts Options) *tegraCard {
	return &tegraCard{
		Board:     jetson.NewBoard(opts.HostRoot, opts.Clock),
		hostRoot:  opts.HostRoot,
		cdiSpec:   newCDISpecWriter(opts, "/", nil),
		inspector: &cudaInspector{opts: opts, driverRoot: "/"},
		isJetson:  sync.OnceValue(func() bool { return isTegra(opts.HostRoot) }),
	}
}

// isTegra reports whether the node is a Jetson on either driver.
func isTegra(hostRoot string) bool {
	hasTegraFiles, _ := info.New(info.WithRoot(hostRoot)).HasTegraFiles()
	return hasTegraFiles
}

// readTegraMemory returns the RAM of a Jetson, all of which its GPU can use. The result is 0 on any other node, and if
// the size is unknown.
func readTegraMemory(hostRoot string) size.Bytes {
	if !isTegra(hostRoot) {
		return 0
	}
	procFS, err := procfs.NewFS(filepath.Join(hostRoot, "proc"))
	if err != nil {
		return 0
	}
	memInfo, err := procFS.Meminfo()
	if err != nil || memInfo.MemTotalBytes == nil {
		return 0
	}
	total := size.Bytes(*memInfo.MemTotalBytes)
	if total < size.Gi {
		// No Jetson has this little RAM, so the line in /proc/meminfo must have been truncated.
		return 0
	}
	return total.FloorMi()
}

// isPresent reports whether the node is a Jetson with the nvgpu driver loaded.
func (c *tegraCard) isPresent() bool {
	return c.Address() != "" && isTegra(c.hostRoot)
}

// Address implements device.Device. The address is the name of the GPU's devfreq directory, and is empty while the
// driver is not loaded.
func (c *tegraCard) Address() string {
	entries, _ := os.ReadDir(filepath.Join(c.hostRoot, devfreqDir))
	for _, entry := range entries {
		if nvgpuAddressPattern.MatchString(entry.Name()) {
			return entry.Name()
		}
	}
	return ""
}

// ReadHardware implements device.Device.
func (c *tegraCard) ReadHardware(ctx context.Context) (v1alpha1.Hardware, error) {
	productName, err := os.ReadFile(filepath.Join(c.hostRoot, "sys/firmware/devicetree/base/model"))
	if err != nil {
		return v1alpha1.Hardware{}, fmt.Errorf("reading the board model: %w", err)
	}
	address := c.Address()
	mode := c.ReadPowerMode()
	hardware := v1alpha1.Hardware{
		// The GPU cannot be replaced, so its address is a sufficient ID.
		ID:            "tegra-" + address,
		Address:       address,
		Vendor:        v1alpha1.VendorNVIDIA,
		Model:         strings.Replace(toModelName(string(productName)), "agx-orin", "orin-agx", 1),
		UnifiedMemory: true,
		PowerMode:     mode.Name,
		PowerCapWatts: int32(mode.Watts),
		SMs:           c.inspector.readSMLayout(ctx, address, mode.Name),
	}
	hardware.ComputeCapability = lookupTegraComputeCapability(hardware.Model)
	if vram := readTegraMemory(c.hostRoot); vram > 0 {
		hardware.VRAM = new(vram.Quantity())
	}
	return hardware, nil
}

// lookupTegraComputeCapability returns the compute capability of a Jetson model, or "" if the model is unknown.
func lookupTegraComputeCapability(model string) string {
	switch {
	case strings.Contains(model, "orin"):
		return "8.7"
	case strings.Contains(model, "xavier"):
		return "7.2"
	default:
		return ""
	}
}

// DriverName implements device.DriverDescriber.
func (c *tegraCard) DriverName() string {
	// The file starts with a line such as "# R36 (release), REVISION: 5.2, GCID: ...".
	content, _ := os.ReadFile(hostfs.Resolve(c.hostRoot, tegraReleasePath))
	release, _, _ := strings.Cut(strings.TrimSpace(string(content)), ", GCID")
	return "nvgpu, Jetson Linux " + strings.TrimPrefix(release, "# ")
}

// PrepareAccess implements device.Device.
func (c *tegraCard) PrepareAccess(context.Context) (device.Access, error) {
	return c.cdiSpec.ensureDevice(cdiDeviceRequest{name: "tegra", nvmlID: tegraGPUIndex})
}
