package nvidia

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	nvdevice "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/pkg/device"
)

// The names of NVIDIA's daemons, truncated to the 15 characters of /proc/<pid>/comm.
const (
	persistenceDaemonCommand = "nvidia-persiste"
	fabricManagerCommand     = "nv-fabricmanage"
)

var _ device.Resetter = (*card)(nil)

// ListProcesses implements device.Resetter.
func (c *card) ListProcesses(context.Context) ([]device.Process, error) {
	// The agent itself has the card open until NVML is shut down.
	if c.driver.gate.hasHungCall() {
		return nil, errCallHung
	}
	minor, err := c.queryGPU(readMinorNumber)
	if err != nil {
		return nil, err
	}
	files, err := c.driver.scanner.ScanAll()
	if err != nil {
		return nil, err
	}
	nodePath := formatDeviceNodePath(minor)
	var processes []device.Process
	for _, file := range files {
		if strings.HasSuffix(file.Target, nodePath) && !c.closesCardForReset(file.Process) {
			processes = append(processes, file.Process)
		}
	}
	// The files of one process are adjacent.
	return slices.Compact(processes), nil
}

// closesCardForReset reports whether process does not block a reset. nvidia-smi coordinates with NVIDIA's daemons, and
// Reset stops the card's MPS daemon.
func (c *card) closesCardForReset(process device.Process) bool {
	return process.Command == persistenceDaemonCommand || process.Command == fabricManagerCommand ||
		isOwnMPSProcess(c.driver.opts.HostRoot, process)
}

func readMinorNumber(gpu nvdevice.Device) (int, error) {
	minor, ret := gpu.GetMinorNumber()
	return minor, toError(ret, "reading the minor number")
}

// Reset implements device.Resetter with nvidia-smi, because NVML has no reset function. nvidia-smi fails while any
// process has the card open, so NVML is shut down during the reset, and calls for all cards return device.ErrPaused.
func (c *card) Reset(ctx context.Context, _ device.ResetMethod) error {
	d := c.driver
	daemon := newMPSDaemon(d.opts, c.session.driverRoot, c.address)
	if err := daemon.stopAndWait(ctx); err != nil {
		return fmt.Errorf("%w: %w", device.ErrResetBlocked, err)
	}
	if err := d.gate.pause(); err != nil {
		return fmt.Errorf("%w: %w", device.ErrResetBlocked, err)
	}
	defer d.gate.resume()
	if d.session.Load() != c.session {
		return fmt.Errorf("%w: %w", device.ErrResetBlocked, errUnloaded)
	}

	// If the shutdown fails, nvidia-smi reports that the card is in use.
	_ = c.session.shutDownNVML()
	resetErr := c.runResetCommand(ctx)
	if resetErr == nil {
		c.session.setXidFault(c.address, nil)
	}
	if ret := c.session.nvml.Init(); ret != nvml.SUCCESS {
		d.session.Store(nil)
		return errors.Join(resetErr, toError(ret, "restarting NVML"))
	}
	c.session.createEventSet()
	return resetErr
}

// runResetCommand runs nvidia-smi. It returns when ctx ends even if the process is blocked in the kernel and cannot be
// killed, because the other cards need NVML again.
func (c *card) runResetCommand(ctx context.Context) error {
	opts := c.driver.opts
	results := make(chan error, 1)
	go func() {
		results <- opts.RunSMI(ctx, filepath.Join(opts.HostRoot, c.session.driverRoot), "--gpu-reset", "-i", c.address)
	}()
	select {
	case err := <-results:
		return err
	case <-ctx.Done():
		return fmt.Errorf("waiting for nvidia-smi: %w", ctx.Err())
	}
}

// runSMI runs nvidia-smi in a chroot at root.
func runSMI(ctx context.Context, root string, args ...string) error {
	cmd := exec.CommandContext(ctx, "/usr/bin/nvidia-smi", args...)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root}
	output, err := cmd.CombinedOutput()
	if err != nil {
		singleLineOutput := strings.Join(strings.Fields(string(output)), " ")
		return fmt.Errorf("nvidia-smi: %w: %.300s", err, singleLineOutput)
	}
	return nil
}
