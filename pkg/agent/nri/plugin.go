package nri

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"

	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
)

// requestTimeout limits the handling of one request. It is well below the runtime's limit of 2 s, after which the
// runtime would disconnect the plugin and start the container without its card.
const requestTimeout = time.Second

// plugin handles the requests of one connection.
type plugin struct {
	*Connector
	// runtime is set by Configure, which is the first request.
	runtime runtimeInfo
}

var (
	_ stub.ConfigureInterface       = (*plugin)(nil)
	_ stub.SynchronizeInterface     = (*plugin)(nil)
	_ stub.RunPodInterface          = (*plugin)(nil)
	_ stub.StopPodInterface         = (*plugin)(nil)
	_ stub.RemovePodInterface       = (*plugin)(nil)
	_ stub.CreateContainerInterface = (*plugin)(nil)
	_ stub.StartContainerInterface  = (*plugin)(nil)
	_ stub.StopContainerInterface   = (*plugin)(nil)
	_ stub.RemoveContainerInterface = (*plugin)(nil)
)

// Configure determines the runtime's capabilities. The empty event mask subscribes to every event that plugin handles.
func (p *plugin) Configure(_ context.Context, _, runtimeName, runtimeVersion string) (api.EventMask, error) {
	p.runtime = detectRuntime(runtimeName, runtimeVersion, p.HostRoot, p.RuntimeConfig)
	p.runtime.StopContainer = p.stopThroughCRI
	// Written now, the specification is in the runtime's CDI cache before a container needs it. removeDeviceRequests
	// retries and reports a failure.
	_ = p.ensureVoidSpec()
	return 0, nil
}

// Synchronize passes the running pods to the agent, and stops the containers that were created without device
// injection.
func (p *plugin) Synchronize(
	ctx context.Context, sandboxes []*api.PodSandbox, containers []*api.Container,
) ([]*api.ContainerUpdate, error) {
	containersBySandboxID := map[string][]*api.Container{}
	for _, container := range containers {
		if container.GetState() != api.ContainerState_CONTAINER_STOPPED {
			sandboxID := container.GetPodSandboxId()
			containersBySandboxID[sandboxID] = append(containersBySandboxID[sandboxID], container)
		}
	}

	var runningPods []model.RunningPod
	for _, sandbox := range sandboxes {
		sandboxContainers := containersBySandboxID[sandbox.GetId()]
		if !p.runtime.isSandboxRunning(sandbox, sandboxContainers) {
			continue
		}
		pod, _ := convertSandbox(sandbox)
		running := model.RunningPod{Pod: pod}
		for _, container := range sandboxContainers {
			if isMissingDeviceInjection(pod, container) {
				go p.stopUninjectedContainer(context.WithoutCancel(ctx), pod, container)
				continue
			}
			running.Containers = append(running.Containers, convertContainer(container))
		}
		runningPods = append(runningPods, running)
	}
	p.Agent.RuntimeConnected(ctx, p.runtime.Runtime, runningPods)
	p.Logger.Info("Connected to the container runtime", "runtime", p.runtime.Name, "pods", len(runningPods))
	if p.OnConnect != nil {
		p.OnConnect()
	}
	return nil, nil
}

// isSandboxRunning distinguishes running sandboxes from stopped ones, such as a finished Job's, which are listed too.
func (r runtimeInfo) isSandboxRunning(sandbox *api.PodSandbox, containers []*api.Container) bool {
	return sandbox.GetPid() != 0 || slices.ContainsFunc(containers, func(container *api.Container) bool {
		state := container.GetState()
		hasStarted := state == api.ContainerState_CONTAINER_RUNNING || state == api.ContainerState_CONTAINER_PAUSED
		isAboutToStart := state == api.ContainerState_CONTAINER_CREATED && r.omitsSandboxProcess
		return hasStarted || isAboutToStart
	})
}

func (p *plugin) RunPodSandbox(ctx context.Context, sandbox *api.PodSandbox) error {
	p.runFailOpen(ctx, sandbox, p.Agent.SandboxStarted)
	return nil
}

func (p *plugin) StopPodSandbox(ctx context.Context, sandbox *api.PodSandbox) error {
	p.runFailOpen(ctx, sandbox, p.Agent.SandboxStopped)
	return nil
}

func (p *plugin) RemovePodSandbox(ctx context.Context, sandbox *api.PodSandbox) error {
	p.runFailOpen(ctx, sandbox, p.Agent.SandboxRemoved)
	return nil
}

// CreateContainer injects the granted devices into a container, or rejects the container if it cannot. It never
// rejects a container of a pod without a valid grant.
func (p *plugin) CreateContainer(
	ctx context.Context, sandbox *api.PodSandbox, container *api.Container,
) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	pod, hasGrant := convertSandbox(sandbox)
	if !hasGrant {
		return p.adjustUngrantedContainer(pod, container), nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	adjustment, err := devicecall.Call(ctx, func() (*api.ContainerAdjustment, error) {
		edits, err := p.Agent.ContainerCreating(ctx, pod, container.GetName())
		if err != nil {
			return nil, err
		}
		return p.buildAdjustment(container, edits)
	})
	if err != nil {
		p.Logger.V(2).Info("Rejected a container", "pod", pod.NamespacedName, "container", container.GetName(), "err", err)
		// The error is not wrapped. The runtime treats an error that wraps a timeout as a failure of the plugin, and
		// then creates the container without it.
		return nil, nil, fmt.Errorf("berth cannot inject the granted devices: %v", err) //nolint:errorlint // See above.
	}
	p.Logger.V(4).Info("Injected devices into a container", "pod", pod.NamespacedName, "container", container.GetName())
	return adjustment, nil, nil
}

// StartContainer sets a container's memory limits, or rejects a container that was created without device injection.
func (p *plugin) StartContainer(ctx context.Context, sandbox *api.PodSandbox, container *api.Container) error {
	pod, _ := convertSandbox(sandbox)
	if isMissingDeviceInjection(pod, container) {
		// CRI-O only logs the error and starts the container, so the container is also stopped.
		go p.stopUninjectedContainer(context.WithoutCancel(ctx), pod, container)
		return errors.New("the container was created while berth-agent was unavailable, and has no card")
	}
	p.runFailOpen(ctx, sandbox, func(ctx context.Context, pod model.Pod) {
		p.Agent.ContainerStarting(ctx, pod, convertContainer(container))
	})
	return nil
}

func (p *plugin) StopContainer(
	ctx context.Context, sandbox *api.PodSandbox, container *api.Container,
) ([]*api.ContainerUpdate, error) {
	p.runFailOpen(ctx, sandbox, func(context.Context, model.Pod) {
		p.Agent.ContainerStopped(container.GetId())
	})
	return nil, nil
}

func (p *plugin) RemoveContainer(ctx context.Context, sandbox *api.PodSandbox, container *api.Container) error {
	p.runFailOpen(ctx, sandbox, func(context.Context, model.Pod) {
		p.Agent.ContainerRemoved(container.GetId())
	})
	return nil
}

// runFailOpen calls handler with the pod of sandbox. If handler panics or exceeds requestTimeout, the failure is only
// logged, so that it never keeps a container from running.
func (p *plugin) runFailOpen(ctx context.Context, sandbox *api.PodSandbox, handler func(context.Context, model.Pod)) {
	pod, _ := convertSandbox(sandbox)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := devicecall.Run(ctx, func() error {
		handler(ctx, pod)
		return nil
	})
	if err != nil {
		p.Logger.Error(err, "Failed to handle a runtime event; the runtime continues", "pod", pod.NamespacedName)
	}
}
