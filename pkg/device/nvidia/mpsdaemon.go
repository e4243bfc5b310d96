package nvidia

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
	"github.com/berth-sh/berth/pkg/device/nvidia/cuda"
)

// Paths relative to the driver root.
const (
	mpsControlPath = "/usr/bin/nvidia-cuda-mps-control"
	// mpsStateRoot has a directory for the daemon of each card. A reboot empties it.
	mpsStateRoot = "/run/berth/mps"
)

const (
	// mpsCgroupPrefix, followed by the name of a card's state directory, is the cgroup of its daemon.
	mpsCgroupPrefix = "berth-mps-"
	// mpsPrivilegedSocket is the socket in the pipe directory that accepts administrative commands, such as quit. CUDA
	// clients connect to the socket "control".
	mpsPrivilegedSocket = "control_privileged"

	mpsExitPollInterval = 50 * time.Millisecond
	mpsExitTimeout      = 10 * time.Second
)

// mpsDaemon is the MPS control daemon of one card. The daemon runs only while the card has SM partitions.
type mpsDaemon struct {
	opts       Options
	driverRoot string
	// stateDir is relative to driverRoot, which is the root directory of the daemon.
	stateDir string
	// cgroupDir is a cgroup outside the agent's, so that the daemon outlives the agent.
	cgroupDir string
	// gpu is not needed to stop the daemon.
	gpu cuda.Info
}

func newMPSDaemon(opts Options, driverRoot, address string) *mpsDaemon {
	name := strings.ReplaceAll(address, ":", "-")
	return &mpsDaemon{
		opts:       opts,
		driverRoot: driverRoot,
		stateDir:   filepath.Join(mpsStateRoot, name),
		cgroupDir:  filepath.Join(opts.HostRoot, cgroupMount, mpsCgroupPrefix+name),
	}
}

func (d *mpsDaemon) pipeDir() string { return filepath.Join(d.stateDir, "pipe") }

func (d *mpsDaemon) logDir() string { return filepath.Join(d.stateDir, "log") }

// toAgentPath converts a path that the daemon sees to the path of the same file in the agent's container.
func (d *mpsDaemon) toAgentPath(daemonPath string) string {
	return hostfs.Resolve(filepath.Join(d.opts.HostRoot, d.driverRoot), daemonPath)
}

func (d *mpsDaemon) newControlCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, mpsControlPath, args...)
	cmd.Env = []string{
		"PATH=/usr/bin",
		"CUDA_VISIBLE_DEVICES=" + d.gpu.UUID,
		"CUDA_MPS_PIPE_DIRECTORY=" + d.pipeDir(),
		"CUDA_MPS_LOG_DIRECTORY=" + d.logDir(),
	}
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: d.toAgentPath("/"), Setsid: true}
	// The daemon inherits the output pipes and keeps them open, so waiting for them to close would block.
	cmd.WaitDelay = time.Second
	return cmd
}

// sendRequest sends one command to the daemon and returns the response.
func (d *mpsDaemon) sendRequest(ctx context.Context, request string) (string, error) {
	cmd := d.newControlCommand(ctx)
	cmd.Stdin = strings.NewReader(request + "\n")
	output, err := d.opts.RunCommand(cmd)
	if err != nil {
		return "", fmt.Errorf("sending %q to MPS: %w: %.200s", request, err, output)
	}
	return string(output), nil
}

func (d *mpsDaemon) start(ctx context.Context) error {
	if err := d.createDirectories(); err != nil {
		return fmt.Errorf("creating the directories of MPS: %w", err)
	}
	cgroup, err := os.Open(d.cgroupDir)
	if err != nil {
		return fmt.Errorf("opening the cgroup of MPS: %w", err)
	}
	defer cgroup.Close() //nolint:errcheck // The directory is only read.

	cmd := d.newControlCommand(ctx, "-d", "--static-partitioning", "--multiuser-server")
	cmd.SysProcAttr.UseCgroupFD = true
	cmd.SysProcAttr.CgroupFD = int(cgroup.Fd())
	output, err := d.opts.RunCommand(cmd)
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("starting MPS: %w: %.200s", err, output)
	}
	return nil
}

func (d *mpsDaemon) createDirectories() error {
	pipeDir := d.toAgentPath(d.pipeDir())
	return errors.Join(
		os.MkdirAll(pipeDir, 0o755),
		// Clients may run as any user, and create their own pipes in the directory.
		os.Chmod(pipeDir, 0o777|os.ModeSticky),
		os.MkdirAll(d.toAgentPath(d.logDir()), 0o700),
		os.MkdirAll(d.cgroupDir, 0o755),
	)
}

// stop kills the daemon and its server, if they were started. The quit command is not used, because it waits for
// clients that may hang.
func (d *mpsDaemon) stop() error {
	// The cgroup is checked, and not the state directory, which disappears when the GPU Operator unmounts its driver.
	err := os.WriteFile(filepath.Join(d.cgroupDir, "cgroup.kill"), []byte("1"), 0o200)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("stopping MPS: %w", err)
	}
	// The removal fails until the processes have exited, and a later call repeats it.
	_ = os.Remove(d.cgroupDir)
	return os.RemoveAll(d.toAgentPath(d.stateDir))
}

// stopAndWait calls stop, and waits until the daemon and its server have exited and so have closed the card.
func (d *mpsDaemon) stopAndWait(ctx context.Context) error {
	if err := d.stop(); err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, mpsExitPollInterval, mpsExitTimeout, true, func(context.Context) (bool, error) {
		events, err := os.ReadFile(filepath.Join(d.cgroupDir, "cgroup.events"))
		if errors.Is(err, os.ErrNotExist) {
			// The cgroup has been removed.
			return true, nil
		}
		return !strings.Contains(string(events), "populated 1"), err
	})
	if err != nil {
		return fmt.Errorf("waiting for MPS to exit: %w", err)
	}
	// The cgroup is empty now, so this call can remove it.
	return d.stop()
}

// stopAllMPSDaemons stops the daemon of every card.
func stopAllMPSDaemons(opts Options, driverRoot string) error {
	cgroupDirs, err := filepath.Glob(filepath.Join(opts.HostRoot, cgroupMount, mpsCgroupPrefix+"*"))
	if err != nil {
		return fmt.Errorf("listing the cgroups of MPS: %w", err)
	}
	var errs []error
	for _, cgroupDir := range cgroupDirs {
		name := strings.TrimPrefix(filepath.Base(cgroupDir), mpsCgroupPrefix)
		errs = append(errs, newMPSDaemon(opts, driverRoot, name).stop())
	}
	return errors.Join(errs...)
}
