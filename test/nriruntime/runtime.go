// Package nriruntime is a fake container runtime for tests. It implements the runtime's side of NRI with the library
// that containerd and CRI-O use, but runs no processes.
package nriruntime

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/containerd/nri/pkg/adaptation"
	"github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/agent/nri"
	"github.com/berth-sh/berth/test/fakehost"
)

// Runtime stores sandboxes and containers, and sends their life cycle events to the connected plugins.
type Runtime struct {
	t          testing.TB
	adaptation *adaptation.Adaptation

	mu sync.Mutex
	// sandboxes and containers are keyed by ID.
	sandboxes  map[string]*api.PodSandbox
	containers map[string]*api.Container
}

// Start returns a runtime that reports name and version, and listens on the default NRI socket of host until the test
// ends.
func Start(t testing.TB, host *fakehost.Host, name, version string) *Runtime {
	t.Helper()
	r := &Runtime{t: t, sandboxes: map[string]*api.PodSandbox{}, containers: map[string]*api.Container{}}
	nriAdaptation, err := adaptation.New(name, version, r.synchronizePlugin, ignoreUpdates,
		adaptation.WithSocketPath(host.Path(nri.DefaultSocket)),
		// The directory does not exist, so no preinstalled plugin is started.
		adaptation.WithPluginPath(host.Path("none")),
	)
	if err != nil {
		t.Fatalf("creating the NRI adaptation: %v", err)
	}
	r.adaptation = nriAdaptation
	if err := nriAdaptation.Start(); err != nil {
		t.Fatalf("starting the NRI adaptation: %v", err)
	}
	t.Cleanup(nriAdaptation.Stop)
	return r
}

func ignoreUpdates(context.Context, []*api.ContainerUpdate) ([]*api.ContainerUpdate, error) {
	return nil, nil
}

// synchronizePlugin passes all sandboxes and containers to a plugin that has just connected.
func (r *Runtime) synchronizePlugin(ctx context.Context, synchronize adaptation.SyncCB) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := synchronize(ctx, slices.Collect(maps.Values(r.sandboxes)), slices.Collect(maps.Values(r.containers)))
	return err
}

// runOperation calls operation with the lock held. As in a real runtime, no plugin can connect during an operation.
func (r *Runtime) runOperation(operation func(context.Context) error) error {
	syncBlock := r.adaptation.BlockPluginSync()
	defer syncBlock.Unblock()
	r.mu.Lock()
	defer r.mu.Unlock()
	return operation(r.t.Context())
}

// Restore adds running sandboxes and containers without sending events. A plugin receives them when it connects.
func (r *Runtime) Restore(sandboxes []*api.PodSandbox, containers []*api.Container) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sandbox := range sandboxes {
		r.sandboxes[sandbox.Id] = sandbox
	}
	for _, container := range containers {
		r.containers[container.Id] = container
	}
}

// RunPod starts a sandbox for pod.
func (r *Runtime) RunPod(pod *corev1.Pod) *api.PodSandbox {
	r.t.Helper()
	sandbox := &api.PodSandbox{
		Id:          rand.Text(),
		Namespace:   pod.Namespace,
		Name:        pod.Name,
		Uid:         string(pod.UID),
		Annotations: pod.Annotations,
		Pid:         1,
	}
	err := r.runOperation(func(ctx context.Context) error {
		r.sandboxes[sandbox.Id] = sandbox
		return r.adaptation.RunPodSandbox(ctx, &api.RunPodSandboxRequest{Pod: sandbox})
	})
	if err != nil {
		r.t.Fatalf("running the sandbox of pod %s: %v", pod.Name, err)
	}
	return sandbox
}

// StopPod stops sandbox and its containers. They remain listed, as those of a finished Job do.
func (r *Runtime) StopPod(sandbox *api.PodSandbox) {
	r.t.Helper()
	err := r.runOperation(func(ctx context.Context) error {
		for _, container := range r.containers {
			if container.PodSandboxId == sandbox.Id {
				container.State = api.ContainerState_CONTAINER_STOPPED
			}
		}
		sandbox.Pid = 0
		return r.adaptation.StopPodSandbox(ctx, &api.StopPodSandboxRequest{Pod: sandbox})
	})
	if err != nil {
		r.t.Fatalf("stopping the sandbox of pod %s: %v", sandbox.Name, err)
	}
}

// NewContainer returns a container of sandbox, with a random ID and a cgroup below parentCgroup, to pass to
// CreateContainer.
func NewContainer(sandbox *api.PodSandbox, name, parentCgroup string) *api.Container {
	containerID := fmt.Sprintf("%x", sha256.Sum256([]byte(rand.Text())))
	return &api.Container{
		Id:           containerID,
		PodSandboxId: sandbox.Id,
		Name:         name,
		Linux:        &api.LinuxContainer{CgroupsPath: parentCgroup + "/pod" + sandbox.Uid + "/" + containerID},
	}
}

// CreateContainer creates container, and returns the plugins' adjustment. It returns an error if a plugin rejects
// container.
func (r *Runtime) CreateContainer(container *api.Container) (*api.ContainerAdjustment, error) {
	var adjustment *api.ContainerAdjustment
	err := r.runOperation(func(ctx context.Context) error {
		request := &api.CreateContainerRequest{Pod: r.sandboxes[container.PodSandboxId], Container: container}
		response, err := r.adaptation.CreateContainer(ctx, request)
		if err != nil {
			return err
		}
		adjustment = response.GetAdjust()
		container.State = api.ContainerState_CONTAINER_CREATED
		container.Annotations = adjustment.GetAnnotations()
		r.containers[container.Id] = container
		return nil
	})
	return adjustment, err
}

// StartContainer starts a container that has been created.
func (r *Runtime) StartContainer(container *api.Container) error {
	return r.runOperation(func(ctx context.Context) error {
		container.State = api.ContainerState_CONTAINER_RUNNING
		request := &api.StartContainerRequest{Pod: r.sandboxes[container.PodSandboxId], Container: container}
		return r.adaptation.StartContainer(ctx, request)
	})
}

// RemoveContainer stops and removes container.
func (r *Runtime) RemoveContainer(container *api.Container) {
	r.t.Helper()
	err := r.runOperation(func(ctx context.Context) error {
		delete(r.containers, container.Id)
		sandbox := r.sandboxes[container.PodSandboxId]
		_, stopErr := r.adaptation.StopContainer(ctx, &api.StopContainerRequest{Pod: sandbox, Container: container})
		removeErr := r.adaptation.RemoveContainer(ctx, &api.RemoveContainerRequest{Pod: sandbox, Container: container})
		return errors.Join(stopErr, removeErr)
	})
	if err != nil {
		r.t.Fatalf("removing container %s: %v", container.Name, err)
	}
}
