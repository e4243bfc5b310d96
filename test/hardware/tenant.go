package main

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"github.com/berth-sh/berth/pkg/core/size"
)

// errAllocationDenied means that the driver refused an allocation for lack of memory.
var errAllocationDenied = errors.New("the allocation was denied")

// tenant is a process that uses a card, in place of a container.
type tenant struct {
	pid         int
	containerID string
	// cgroup contains the process, and unusedCgroup contains none. Both are empty if cgroupErr is set.
	cgroup       string
	unusedCgroup string
	cgroupErr    error
	// send performs one operation. The first operation must be operationOpen.
	send func(request tenantRequest) (tenantReply, error)
	// kill ends the process and waits for it. It may be called repeatedly, and during send.
	kill func()
}

// tenantConfig is what a tenant is started with.
type tenantConfig struct {
	card *cardUnderTest
	// env is added to the environment of the process.
	env map[string]string
}

func (t *tenant) open() (tenantReply, error) {
	return t.send(tenantRequest{Operation: operationOpen})
}

func (t *tenant) allocate(amount size.Bytes) error {
	_, err := t.send(tenantRequest{Operation: operationAllocate, Bytes: amount})
	return err
}

// processLauncher starts tenants as child processes.
type processLauncher struct {
	cgroups     *cgroupTree
	cudaLibrary string
}

// startTenant starts a process that has not opened the card yet, so that a cap can be set before its first allocation.
func (l *processLauncher) startTenant(ctx context.Context, config tenantConfig) (*tenant, error) {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", tenantCommandName,
		"--driver", config.card.getDriverName(),
		"--address", config.card.Address(),
		"--render-node", config.card.access.RenderNode,
		"--cuda-library", l.cudaLibrary)
	cmd.Env = os.Environ()
	for name, value := range config.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return nil, fmt.Errorf("creating the pipes of a child process: %w", err)
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting a child process: %w", err)
	}

	started := &tenant{
		pid:         cmd.Process.Pid,
		containerID: newContainerID(),
		send:        newRequestSender(stdin, stdout),
		kill: sync.OnceFunc(func() {
			// Both errors only say that the process has been killed.
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}),
	}
	started.cgroupErr = l.moveToCgroup(started)
	return started, nil
}

// moveToCgroup puts a tenant into a cgroup whose name is its container ID, as a container runtime does.
func (l *processLauncher) moveToCgroup(started *tenant) error {
	cgroup, err := l.cgroups.createChild(started.containerID)
	if err != nil {
		return err
	}
	unusedCgroup, err := l.cgroups.createChild(fmt.Sprintf("unused-%d", started.pid))
	if err != nil {
		return err
	}
	if err := l.cgroups.addProcess(cgroup, started.pid); err != nil {
		return err
	}
	started.cgroup = cgroup
	started.unusedCgroup = unusedCgroup
	return nil
}

func newContainerID() string {
	var id [32]byte
	_, _ = rand.Read(id[:]) // Read never fails.
	return hex.EncodeToString(id[:])
}

// newRequestSender returns the function tenant.send for a process that runs serveRequests.
func newRequestSender(stdin io.Writer, stdout io.Reader) func(tenantRequest) (tenantReply, error) {
	encoder := json.NewEncoder(stdin)
	decoder := json.NewDecoder(stdout)
	return func(request tenantRequest) (tenantReply, error) {
		var reply tenantReply
		if err := encoder.Encode(request); err != nil {
			return reply, fmt.Errorf("sending %s to the child process: %w", request.Operation, err)
		}
		if err := decoder.Decode(&reply); err != nil {
			return reply, fmt.Errorf("reading the child process's reply to %s: %w", request.Operation, err)
		}
		switch {
		case reply.IsDenied:
			return reply, errAllocationDenied
		case reply.Error != "":
			return reply, errors.New(strings.TrimSpace(reply.Error))
		default:
			return reply, nil
		}
	}
}
