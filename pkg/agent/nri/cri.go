package nri

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/containerd/nri/pkg/api"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/model"
)

// stopUninjectedContainer retries every stopRetryInterval until stopRetryTimeout.
const (
	stopRetryInterval = time.Second
	stopRetryTimeout  = 2 * time.Minute
)

// InspectRuntime describes the runtime through CRI. It does not register as an NRI plugin, which would delay the
// runtime's containers. In the result, Connected means that the NRI socket exists.
func (c *Connector) InspectRuntime(ctx context.Context) (model.Runtime, error) {
	sockets := slices.Concat(
		detectRuntime(containerdName, "", c.HostRoot, "").criSockets,
		detectRuntime(crioName, "", c.HostRoot, "").criSockets,
	)
	var version *cri.VersionResponse
	err := c.callCRI(sockets, func(client cri.RuntimeServiceClient) error {
		var err error
		version, err = client.Version(ctx, &cri.VersionRequest{})
		return err
	})
	if err != nil {
		return model.Runtime{}, err
	}

	runtime := detectRuntime(version.GetRuntimeName(), version.GetRuntimeVersion(), c.HostRoot, c.RuntimeConfig).Runtime
	info, err := os.Stat(c.resolvePath(c.getSocket()))
	runtime.Connected = err == nil && info.Mode()&os.ModeSocket != 0
	if !runtime.Connected {
		runtime.ConnectionErr = fmt.Errorf("there is no socket at %s", c.getSocket())
	}
	return runtime, nil
}

// stopUninjectedContainer stops a container that was created without device injection, so that the kubelet creates it
// again through the plugin. NRI can neither add a device to an existing container nor stop one, so this uses CRI.
//
// It must run in its own goroutine, because the runtime is waiting for the NRI request that found the container.
func (p *plugin) stopUninjectedContainer(ctx context.Context, pod model.Pod, container *api.Container) {
	var stopErr error
	// After a timeout, stopErr is more informative than the poll's error.
	_ = wait.PollUntilContextTimeout(ctx, stopRetryInterval, stopRetryTimeout, true, func(ctx context.Context) (bool, error) {
		stopErr = p.stopThroughCRI(ctx, container.GetId(), model.DeviceLossGracePeriod)
		return stopErr == nil, nil
	})
	p.Agent.Actions().Record(actions.StopContainer, stopErr,
		"pod", pod.NamespacedName, "container", container.GetName(), "reason", v1alpha1.EventStartedWithoutCard)

	outcome := "was stopped so that it restarts with its granted devices"
	if stopErr != nil {
		outcome = fmt.Sprintf("could not be stopped; delete the pod: %.500s", stopErr)
	}
	p.Agent.RecordEvent(model.PodEvent{
		Pod:     pod.NamespacedName,
		PodUID:  pod.Record.PodUID,
		Type:    corev1.EventTypeWarning,
		Reason:  v1alpha1.EventStartedWithoutCard,
		Message: fmt.Sprintf("Container %q was created while berth-agent was unavailable, and %s", container.GetName(), outcome),
	})
}

// stopThroughCRI stops a container. A container that no longer exists is not an error.
func (p *plugin) stopThroughCRI(ctx context.Context, containerID string, gracePeriod time.Duration) error {
	return p.callCRI(p.runtime.criSockets, func(client cri.RuntimeServiceClient) error {
		request := &cri.StopContainerRequest{ContainerId: containerID, Timeout: int64(gracePeriod.Seconds())}
		_, err := client.StopContainer(ctx, request)
		if status.Code(err) == codes.NotFound {
			return nil
		}
		return err
	})
}

// callCRI passes call a client for c.CRISocket, or, if that is empty, for the first of defaultSockets that exists.
func (c *Connector) callCRI(defaultSockets []string, call func(cri.RuntimeServiceClient) error) error {
	sockets := defaultSockets
	if c.CRISocket != "" {
		sockets = []string{c.CRISocket}
	}
	for _, socket := range sockets {
		path := c.resolvePath(socket)
		if _, err := os.Stat(path); err != nil {
			continue
		}
		connection, err := grpc.NewClient("unix://"+path, grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return fmt.Errorf("creating a CRI client for %s: %w", socket, err)
		}
		callErr := call(cri.NewRuntimeServiceClient(connection))
		return errors.Join(callErr, connection.Close())
	}
	return fmt.Errorf("no CRI socket at %v; set --cri-socket", sockets)
}
