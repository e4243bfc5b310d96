package nri

import (
	"context"
	"errors"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// standbyPluginName differs from grant.NRIPluginName, so that the standby does not satisfy NRI's validator.
	standbyPluginName = "berth-standby"
	// standbyPluginIndex is above pluginIndex, so that the standby sees the adjustments of the active agent.
	standbyPluginIndex = "91"
)

// RunStandby keeps a second plugin connected until ctx ends, for the time that one agent takes over from another. While
// neither agent is connected, that plugin rejects the containers that need a card. The kubelet retries a rejected
// creation under any restart policy, whereas a container that starts without its card fails.
//
// onAttempt is called whenever an attempt to connect has succeeded or failed. RunStandby does not use c.Agent.
func (c *Connector) RunStandby(ctx context.Context, onAttempt func()) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := c.serveConnection(ctx, &standbyPlugin{onSynchronize: onAttempt}, standbyPluginName, standbyPluginIndex)
		c.Logger.V(2).Info("The standby plugin is not connected to the container runtime", "err", err)
		onAttempt()
	}, reconnectInterval)
}

// standbyPlugin handles the requests of one connection of RunStandby.
type standbyPlugin struct {
	onSynchronize func()
}

var (
	_ stub.SynchronizeInterface     = (*standbyPlugin)(nil)
	_ stub.CreateContainerInterface = (*standbyPlugin)(nil)
)

// Synchronize completes the connection. The runtime creates no container until it has added the plugin.
func (p *standbyPlugin) Synchronize(context.Context, []*api.PodSandbox, []*api.Container) ([]*api.ContainerUpdate, error) {
	p.onSynchronize()
	return nil, nil
}

// CreateContainer rejects a container that needs the adjustment of an agent and lacks it.
func (p *standbyPlugin) CreateContainer(
	_ context.Context, sandbox *api.PodSandbox, container *api.Container,
) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	pod, _ := convertSandbox(sandbox)
	if isMissingDeviceInjection(pod, container) {
		return nil, nil, errors.New("berth-agent is restarting; the kubelet will create the container again")
	}
	return nil, nil, nil
}
