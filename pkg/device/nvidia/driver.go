// Package nvidia implements the device interfaces for NVIDIA GPUs. Cards and MIG instances are managed through NVML,
// Jetson boards through sysfs, and SM partitions through MPS. Containers receive their devices through a CDI spec that
// this package writes.
package nvidia

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/go-logr/logr"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/procscan"
	"github.com/berth-sh/berth/pkg/device/linux/sysfs"
	"github.com/berth-sh/berth/pkg/device/nvidia/cuda"
)

// Options configure a Driver.
type Options struct {
	// HostRoot is the mount point of the node's file system.
	HostRoot string
	// DriverRoot is the root directory of the driver installation on the node. If it is empty, the directory of the GPU
	// Operator is tried first, and then /.
	DriverRoot string
	// ReadOnly disables writes to the CDI spec, which may belong to a running agent.
	ReadOnly bool
	// CDISpecPath is the file that the CDI spec is written to, as this process sees it. The default is
	// /run/cdi/berth-nvidia.json under HostRoot.
	CDISpecPath string
	// FallbackCDIHookPath, if set, is the path of nvidia-cdi-hook in the CDI spec of a node that has no such program.
	FallbackCDIHookPath string
	// RestartAgent, if set, is called when the installed NVML library differs from the first one that was loaded. The
	// dynamic loader never unloads that library, so only a new process can use the new one.
	RestartAgent func()
	// InspectCUDA lists the GPUs with the CUDA library at libraryPath. If it is nil, SMs cannot be partitioned.
	InspectCUDA func(ctx context.Context, libraryPath string) ([]cuda.Info, error)
	// Logger receives the messages of the Driver and of the NVIDIA Container Toolkit.
	Logger logr.Logger

	// The remaining fields default to the real implementations. Tests replace them.

	// LoadNVML returns the NVML interface of the library at path.
	LoadNVML func(path string) nvml.Interface
	// RunSMI runs nvidia-smi from the driver installation at root.
	RunSMI func(ctx context.Context, root string, args ...string) error
	// RunCommand runs an MPS command and returns its combined output.
	RunCommand func(*exec.Cmd) ([]byte, error)
	// RunCDIHook runs nvidia-cdi-hook and returns its combined output.
	RunCDIHook func(*exec.Cmd) ([]byte, error)
	// Clock is the source of the current time.
	Clock clock.PassiveClock
}

func (o *Options) setDefaults() {
	if o.LoadNVML == nil {
		o.LoadNVML = func(path string) nvml.Interface { return nvml.New(nvml.WithLibraryPath(path)) }
	}
	if o.RunSMI == nil {
		o.RunSMI = runSMI
	}
	if o.RunCommand == nil {
		o.RunCommand = (*exec.Cmd).CombinedOutput
	}
	if o.RunCDIHook == nil {
		o.RunCDIHook = (*exec.Cmd).CombinedOutput
	}
	if o.Clock == nil {
		o.Clock = clock.RealClock{}
	}
}

// Driver discovers NVIDIA GPUs. NVIDIA's driver may be installed, replaced or removed while the Driver is in use.
type Driver struct {
	opts    Options
	scanner *procscan.Scanner
	tegra   *tegraCard

	// listPCICards returns the sysfs directories of the node's GPUs. The result is cached.
	listPCICards func() []sysfs.Dir
	// maintenance holds a gpuoperator.Maintenance.
	maintenance atomic.Int32
	// isMIGModeExpected is true if the Node selects MIG mode for its cards.
	isMIGModeExpected atomic.Bool
	// firstLibrary identifies the first NVML library that was loaded. Only ListDevices uses it.
	firstLibrary os.FileInfo

	// gate registers every use of session. The session is shut down only while gate is paused.
	gate sessionGate
	// session is nil while NVML is not loaded.
	session atomic.Pointer[session]
}

var _ device.Driver = (*Driver)(nil)

// NewDriver returns a Driver. NVML is not loaded until ListDevices is called.
func NewDriver(opts Options) *Driver {
	opts.setDefaults()
	return &Driver{
		opts:    opts,
		scanner: procscan.NewScanner(opts.HostRoot, deviceNodePrefix, opts.Clock),
		tegra:   newTegraCard(opts),

		listPCICards: sync.OnceValue(func() []sysfs.Dir { return listPCICards(opts.HostRoot) }),
	}
}

// ListDevices implements device.Driver. A node without NVIDIA's GPUs has no devices, which is not an error. The result
// may have both devices and an error about another device.
func (d *Driver) ListDevices(ctx context.Context) ([]device.Device, error) {
	if d.tegra.isPresent() {
		return []device.Device{d.tegra}, nil
	}
	if d.gate.isRejectingCalls() {
		return nil, device.ErrPaused
	}
	isLoaded, err := d.syncSession()
	if err != nil || !isLoaded {
		return nil, err
	}

	var current *session
	var cardCount int
	err = d.withSession(func(s *session) error {
		count, ret := s.nvml.DeviceGetCount()
		if ret != nvml.SUCCESS {
			return fmt.Errorf("listing NVIDIA cards: %w", ret)
		}
		current = s
		cardCount = count
		return nil
	})
	if errors.Is(err, device.ErrPaused) {
		return nil, err
	}
	if err != nil {
		// The kernel module may have been reloaded, which only a new session can detect.
		return nil, errors.Join(err, d.closeSession())
	}

	addresses, err := d.listAddresses(ctx, current, cardCount)
	var devices []device.Device
	for _, address := range addresses {
		devices = append(devices, &card{driver: d, session: current, address: address})
	}
	return devices, err
}
