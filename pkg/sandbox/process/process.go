// Package process runs the binaries of the sandbox as child processes that do not outlive it.
package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// RestartDelay is the backoff before a process that has exited is started again.
const RestartDelay = time.Second

const (
	// stopTimeout is the time between SIGTERM and SIGKILL.
	stopTimeout      = 15 * time.Second
	logTailLineCount = 15

	// The exit codes of the Go runtime.
	panicExitCode    = 2
	dataRaceExitCode = 66
)

// Runner starts processes.
type Runner struct {
	// BinDir is the directory of the binaries.
	BinDir string
	// Dir is the working directory of the processes, and contains their log files.
	Dir string
}

// Process is a child process. If it exits because it lost its leader election Lease, which can happen on an overloaded
// machine, it is restarted as a kubelet would restart it.
type Process struct {
	binaryPath string
	args       []string
	dir        string
	exited     chan struct{}

	mu sync.Mutex
	// cmd and logPath belong to the most recent start.
	cmd     *exec.Cmd
	logPath string
	// isStopping is set by Stop and Kill.
	isStopping bool
}

// Start starts the binary name, which is either relative to BinDir or an absolute path.
func (r Runner) Start(name string, args ...string) (*Process, error) {
	binaryPath := name
	if !filepath.IsAbs(name) {
		binaryPath = filepath.Join(r.BinDir, name)
	}
	p := &Process{binaryPath: binaryPath, args: args, dir: r.Dir, exited: make(chan struct{})}
	if err := p.startCommand(); err != nil {
		return nil, err
	}
	go p.waitAndRestart()
	return p, nil
}

// startCommand executes the binary with a new log file.
func (p *Process) startCommand() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isStopping {
		return errors.New("the process is being stopped")
	}
	name := filepath.Base(p.binaryPath)
	logFile, err := os.CreateTemp(p.dir, name+"-*.log")
	if err != nil {
		return fmt.Errorf("creating the log file of %s: %w", name, err)
	}
	defer logFile.Close() //nolint:errcheck // The child has its own descriptor.

	cmd := exec.Command(p.binaryPath, p.args...)
	cmd.Dir = p.dir
	cmd.Stdout = logFile
	cmd.Stderr = logFile
	cmd.SysProcAttr = newSysProcAttr()
	err = cmd.Start()
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s is not in %s; run `make build`", name, filepath.Dir(p.binaryPath))
	}
	if err != nil {
		return fmt.Errorf("starting %s: %w", name, err)
	}
	p.cmd = cmd
	p.logPath = logFile.Name()
	return nil
}

// waitAndRestart waits for the process to exit, and restarts it if it lost its Lease and did not crash. It closes
// p.exited when the process will not be restarted.
func (p *Process) waitAndRestart() {
	defer close(p.exited)
	hasLostLease := false
	for {
		// ExitError reports the exit status.
		_ = p.getCommand().Wait()
		// The messages are those of controller-runtime and kube-scheduler. The result also applies to later exits,
		// because restarts can fail for as long as the API server is unavailable.
		hasLostLease = hasLostLease || p.LogContains("leader election lost") || p.LogContains("Leaderelection lost")
		if !hasLostLease || p.HasCrashed() {
			return
		}
		time.Sleep(RestartDelay)
		if err := p.startCommand(); err != nil {
			return
		}
	}
}

func (p *Process) getCommand() *exec.Cmd {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cmd
}

func (p *Process) readLog() (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	content, err := os.ReadFile(p.logPath)
	return string(content), err
}

// sendStopSignal sends signal to the process, and prevents its restart.
func (p *Process) sendStopSignal(signal syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isStopping = true
	// The call fails if the process has already exited.
	_ = p.cmd.Process.Signal(signal)
}

// PID returns the process ID.
func (p *Process) PID() int {
	return p.getCommand().Process.Pid
}

// Exited returns a channel that is closed when the process has exited and will not be restarted.
func (p *Process) Exited() <-chan struct{} {
	return p.exited
}

// Kill sends SIGKILL, and waits for the process to exit.
func (p *Process) Kill() {
	p.sendStopSignal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM, and waits for the process to exit. After a timeout, the process is killed.
func (p *Process) Stop() {
	p.sendStopSignal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		p.Kill()
	}
}

// ExitError returns an error with the exit status and the last log lines of a process that has exited.
func (p *Process) ExitError() error {
	return fmt.Errorf("%s exited (%s):\n%s", filepath.Base(p.binaryPath), p.getCommand().ProcessState, p.ReadLogTail())
}

// HasCrashed reports whether a process that has exited did so because of a panic or a data race.
func (p *Process) HasCrashed() bool {
	exitCode := p.getCommand().ProcessState.ExitCode()
	return exitCode == panicExitCode || exitCode == dataRaceExitCode
}

// LogContains reports whether the log of the most recent start contains substring.
func (p *Process) LogContains(substring string) bool {
	log, _ := p.readLog()
	return strings.Contains(log, substring)
}

// ReadLogTail returns the last lines of the log, or the text of the error if the log cannot be read.
func (p *Process) ReadLogTail() string {
	log, err := p.readLog()
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(log), "\n")
	firstLine := max(0, len(lines)-logTailLineCount)
	return strings.Join(lines[firstLine:], "\n")
}
