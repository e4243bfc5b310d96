package sandbox

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/berth-sh/berth/pkg/sandbox/process"
)

// component is a binary that the sandbox supervises.
type component struct {
	name string
	args []string

	mu sync.Mutex
	// process is nil while the component is stopped.
	process    *process.Process
	startCount int
}

// addComponent starts and supervises a binary, with args and its Options.ExtraArgs.
func (s *Sandbox) addComponent(name string, args ...string) error {
	s.mu.Lock()
	s.components[name] = &component{name: name, args: slices.Concat(args, s.opts.ExtraArgs[name])}
	s.mu.Unlock()
	return s.StartComponent(name)
}

// addBerthComponent is addComponent for a binary that runs as the service account with the same name.
func (s *Sandbox) addBerthComponent(ctx context.Context, name string, args ...string) error {
	kubeconfigFlag, err := s.prepareKubeconfigFlag(ctx, name, nil)
	if err != nil {
		return err
	}
	return s.addComponent(name, append([]string{kubeconfigFlag}, args...)...)
}

func (s *Sandbox) findComponent(name string) (*component, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, ok := s.components[name]
	if !ok {
		return nil, fmt.Errorf("the sandbox has no component %q", name)
	}
	return c, nil
}

// ComponentProcess returns the current process of a component, or nil if it is not running.
func (s *Sandbox) ComponentProcess(name string) *process.Process {
	c, err := s.findComponent(name)
	if err != nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.process
}

// StartComponent starts a component after StopComponent or KillComponent. It does nothing if the component is running.
func (s *Sandbox) StartComponent(name string) error {
	c, err := s.findComponent(name)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process != nil {
		return nil
	}
	return s.startComponentLocked(c)
}

// StopComponent terminates a component with SIGTERM. The component remains stopped until StartComponent is called.
func (s *Sandbox) StopComponent(name string) error {
	return s.terminateComponent(name, (*process.Process).Stop)
}

// KillComponent is StopComponent with SIGKILL, so the component does not release its Lease.
func (s *Sandbox) KillComponent(name string) error {
	return s.terminateComponent(name, (*process.Process).Kill)
}

func (s *Sandbox) terminateComponent(name string, terminate func(*process.Process)) error {
	c, err := s.findComponent(name)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process != nil {
		terminate(c.process)
		c.process = nil
	}
	return nil
}

// RestartComponent stops a component and starts it again.
func (s *Sandbox) RestartComponent(name string) error {
	if err := s.StopComponent(name); err != nil {
		return err
	}
	return s.StartComponent(name)
}

// CrashComponent kills a component and starts it again.
func (s *Sandbox) CrashComponent(name string) error {
	if err := s.KillComponent(name); err != nil {
		return err
	}
	return s.StartComponent(name)
}

// startComponentLocked starts and supervises a new process for c. The caller holds c.mu.
func (s *Sandbox) startComponentLocked(c *component) error {
	started, err := s.startTrackedProcess(c.name, c.args...)
	if err != nil {
		return err
	}
	c.process = started
	c.startCount++
	s.goroutines.Go(func() { s.superviseProcess(c, started) })
	return nil
}

// superviseProcess waits for a process of c to exit. If the exit was not requested, it either restarts c as a kubelet
// would, or terminates the sandbox.
func (s *Sandbox) superviseProcess(c *component, supervised *process.Process) {
	select {
	case <-s.lifetime.Done():
		return
	case <-supervised.Exited():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process != supervised {
		// terminateComponent has stopped the process.
		return
	}
	if !c.isRestartable() {
		s.cancelLifetime(supervised.ExitError())
		return
	}
	select {
	case <-s.lifetime.Done():
		return
	case <-time.After(process.RestartDelay):
	}
	if err := s.startComponentLocked(c); err != nil {
		s.cancelLifetime(err)
	}
}

// isRestartable reports whether c should be started again after its process has exited. That is so only for
// berth-controller, which exits if it is restarted during an API server outage. Any other exit terminates the sandbox,
// so that the failure is noticed.
func (c *component) isRestartable() bool {
	return c.name == Controller && c.startCount > 1 && !c.process.HasCrashed()
}
