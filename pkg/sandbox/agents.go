package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent"
	"github.com/berth-sh/berth/pkg/agent/heartbeat"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/simulated"
)

const (
	// discoveryPeriod is long, because the kubelets notify the agent of every change to a simulated card.
	discoveryPeriod = 5 * time.Minute
	samplePeriod    = time.Second
	// leaseDurationPerNode limits the Lease renewals of all agents, which share one machine, to 20 per second.
	leaseDurationPerNode = 200 * time.Millisecond
)

// agentRunner runs the agent of a simulated node in this process.
type agentRunner struct {
	opts    agent.Options
	current *agent.Agent
	// stop stops the current agent and waits for it to exit.
	stop func()
}

func (s *Sandbox) newAgentRunner(ctx context.Context, nodeName string, driver simulated.Driver) (*agentRunner, error) {
	opts := agent.Options{
		Node:         nodeName,
		Drivers:      []device.Driver{driver},
		Period:       discoveryPeriod,
		SamplePeriod: samplePeriod,
		Logger:       logr.FromContextOrDiscard(ctx),
	}
	if s.opts.IdleDelay > 0 {
		opts.IdleDelay = s.opts.IdleDelay
		// A card that no process uses is sampled only once in each Period.
		opts.Period = min(discoveryPeriod, max(s.opts.IdleDelay, time.Duration(len(s.opts.Fleet))*leaseDurationPerNode))
	}
	if s.opts.PersistAgentState {
		stateDir, err := os.MkdirTemp(s.Dir, "agent-")
		if err != nil {
			return nil, fmt.Errorf("creating the state directory for node %s: %w", nodeName, err)
		}
		opts.StateDir = stateDir
		opts.HostRoot = stateDir
	}
	return &agentRunner{opts: opts}, nil
}

func (s *Sandbox) startAgent(ctx context.Context, runner *agentRunner) *agent.Agent {
	ctx, cancel := context.WithCancel(ctx)
	nodeAgent := agent.New(ctx, runner.opts)
	runner.current = nodeAgent
	stopped := make(chan struct{})
	s.goroutines.Go(func() {
		defer close(stopped)
		nodeAgent.Run(ctx)
	})
	runner.stop = func() {
		cancel()
		<-stopped
	}
	return nodeAgent
}

func (s *Sandbox) getAgentRunner(nodeName string) *agentRunner {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.agentsByNode[nodeName]
}

// stopNodeAgent stops the agent of a node and its heartbeat.
func (s *Sandbox) stopNodeAgent(nodeName string) {
	s.StopHeartbeat(nodeName)
	s.cardSync.RemoveAgent(nodeName)
	s.getAgentRunner(nodeName).stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.agentsByNode, nodeName)
	delete(s.heartbeatCancelFuncs, nodeName)
}

// NodeAgent returns the agent of a node of Options.Fleet. It must not be called during CrashAgent.
func (s *Sandbox) NodeAgent(nodeName string) *agent.Agent {
	return s.getAgentRunner(nodeName).current
}

// CrashAgent replaces the agent of a node with a new one, which has only the state that the old one had already stored.
// The method requires Options.PersistAgentState.
func (s *Sandbox) CrashAgent(nodeName string) error {
	runner := s.getAgentRunner(nodeName)
	var crashErr error
	s.kubelets.ReplaceAgent(s.lifetime, nodeName, func() *agent.Agent {
		crashErr = runner.stopWithoutSaving()
		newAgent := s.startAgent(s.lifetime, runner)
		s.cardSync.SetAgent(nodeName, newAgent)
		return newAgent
	})
	return crashErr
}

// stopWithoutSaving stops the agent, and reverts any write to its state file during the shutdown.
func (r *agentRunner) stopWithoutSaving() error {
	path := filepath.Join(r.opts.StateDir, agent.StateFileName)
	savedState, err := os.ReadFile(path)
	r.stop()
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("reading the agent's state: %w", err)
	}
	return os.WriteFile(path, savedState, 0o600)
}

// StartHeartbeat renews the Lease of a node's agent until StopHeartbeat is called, ctx is done or the sandbox stops.
func (s *Sandbox) StartHeartbeat(ctx context.Context, node *corev1.Node) {
	scaledDuration := max(heartbeat.DefaultDuration, time.Duration(len(s.opts.Fleet))*leaseDurationPerNode)
	leaseDuration := cmp.Or(s.opts.LeaseDuration, scaledDuration)
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(s.lifetime, cancel)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heartbeatCancelFuncs[node.Name] = cancel
	go heartbeat.Run(ctx, s.agentClient, v1alpha1.DefaultNamespace, node, leaseDuration)
}

// StopHeartbeat stops renewing the Lease of a node's agent, as if the agent had crashed.
func (s *Sandbox) StopHeartbeat(nodeName string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel, ok := s.heartbeatCancelFuncs[nodeName]; ok {
		cancel()
	}
}
