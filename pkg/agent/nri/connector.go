// Package nri connects an agent to the container runtime as a plugin of the Node Resource Interface (NRI).
package nri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/nri/pkg/stub"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/containeredits"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
)

const (
	// DefaultSocket is the socket on which containerd and CRI-O listen for plugins.
	DefaultSocket = "/run/nri/nri.sock"
	// pluginIndex orders the runtime's plugins. It is high, so that this plugin's value of NVIDIA_VISIBLE_DEVICES is
	// applied after those of others.
	pluginIndex = "90"

	reconnectInterval = 500 * time.Millisecond
	startTimeout      = 10 * time.Second
)

var errConnectionClosed = errors.New("the runtime closed the connection")

// Agent receives the runtime's events. See agent.Agent for the methods.
type Agent interface {
	RuntimeConnected(ctx context.Context, runtime model.Runtime, runningPods []model.RunningPod)
	RuntimeDisconnected(cause error)
	SandboxStarted(ctx context.Context, pod model.Pod)
	SandboxStopped(ctx context.Context, pod model.Pod)
	SandboxRemoved(ctx context.Context, pod model.Pod)
	ContainerCreating(ctx context.Context, pod model.Pod, containerName string) (containeredits.Edits, error)
	ContainerStarting(ctx context.Context, pod model.Pod, container model.Container)
	ContainerStopped(containerID string)
	ContainerRemoved(containerID string)
	RequiresGrant(namespace string) bool
	RecordEvent(event model.PodEvent)
	Actions() *actions.Recorder
}

// Connector keeps an agent connected to the container runtime.
type Connector struct {
	Agent Agent
	// HostRoot is the mount point of the node's root file system. The other paths are relative to it.
	HostRoot string
	// Socket is the NRI socket. The default is DefaultSocket.
	Socket string
	// CRISocket is the runtime's CRI socket. The default depends on the runtime's name.
	CRISocket string
	// RuntimeConfig is the runtime's configuration file. The default depends on the runtime's name.
	RuntimeConfig string
	// OnConnect, if not nil, is called whenever Run has connected to the runtime.
	OnConnect func()
	Logger    logr.Logger
}

// Run connects to the runtime, and reconnects whenever the runtime restarts or closes the connection, until ctx ends.
func (c *Connector) Run(ctx context.Context) {
	var lastMessage string
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := c.serveConnection(ctx, &plugin{Connector: c}, grant.NRIPluginName, pluginIndex)
		c.Agent.RuntimeDisconnected(err)
		// An error that repeats is logged only once.
		if err.Error() != lastMessage && ctx.Err() == nil {
			c.Logger.Error(err, "Not connected to the container runtime")
		}
		lastMessage = err.Error()
	}, reconnectInterval)
}

// serveConnection connects handler to the runtime as a plugin with name and index, and serves the runtime's requests. It
// always returns an error, which is the reason why the connection failed or ended.
func (c *Connector) serveConnection(ctx context.Context, handler stub.SynchronizeInterface, name, index string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	connection, err := stub.New(handler,
		stub.WithLogger(stubLogger{logger: c.Logger}),
		stub.WithPluginName(name),
		stub.WithPluginIdx(index),
		stub.WithSocketPath(c.resolvePath(c.getSocket())),
		stub.WithOnClose(cancel),
	)
	if err != nil {
		return fmt.Errorf("creating the NRI plugin: %w", err)
	}

	// Start blocks indefinitely if the runtime exits between registering and configuring the plugin.
	startCtx, cancelStart := context.WithTimeout(ctx, startTimeout)
	defer cancelStart()
	if err := devicecall.Run(startCtx, func() error { return connection.Start(ctx) }); err != nil {
		return fmt.Errorf("starting the NRI plugin: %w", err)
	}
	<-ctx.Done()
	connection.Stop()
	return errConnectionClosed
}

func (c *Connector) getSocket() string {
	return cmp.Or(c.Socket, DefaultSocket)
}

// resolvePath returns the path at which the agent can open a file of the node.
func (c *Connector) resolvePath(nodePath string) string {
	return hostfs.Resolve(c.HostRoot, nodePath)
}

// stubLogger adapts logr to the NRI library. The library logs several messages for each connection attempt, so all but
// its errors need a higher verbosity.
type stubLogger struct {
	logger logr.Logger
}

func (l stubLogger) Errorf(_ context.Context, format string, args ...any) {
	l.logf(0, format, args...)
}

func (l stubLogger) Warnf(_ context.Context, format string, args ...any) {
	l.logf(2, format, args...)
}

func (l stubLogger) Infof(_ context.Context, format string, args ...any) {
	l.logf(4, format, args...)
}

func (l stubLogger) Debugf(_ context.Context, format string, args ...any) {
	l.logf(6, format, args...)
}

func (l stubLogger) logf(level int, format string, args ...any) {
	l.logger.V(level).Info(fmt.Sprintf(format, args...))
}
