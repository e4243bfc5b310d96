// Package engine runs containers through the Docker Engine API, which Docker and Podman both serve.
package engine

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/version"
)

// requestTimeout limits every request that does not wait for a container or an image.
const requestTimeout = 2 * time.Minute

// logTailLineCount is how many lines ReadLogTail requests.
const logTailLineCount = "1000"

// maxLogTailBytes bounds the memory of ReadLogTail. A progress bar writes its whole history as one line.
const maxLogTailBytes = 64 << 10

// podmanComponent is the name under which Podman reports its version.
const podmanComponent = "Podman Engine"

// Engine is a client of one container engine. It is safe for concurrent use.
type Engine struct {
	client *client.Client
}

// Description identifies an engine.
type Description struct {
	// Name includes the version, as in "Podman 5.4.2".
	Name string
	// InjectsCDI is true if the engine's API accepts CDI devices by default. Older versions of Podman ignore them.
	InjectsCDI bool
}

// CDIRequirement names the versions for which Description.InjectsCDI is true.
const CDIRequirement = "Docker 28.2 or Podman 5.4"

// Container identifies a container of the engine.
type Container struct {
	ID     string
	Labels map[string]string
}

// State is the state of a container's main process.
type State struct {
	// PID is 0 unless the process runs.
	PID         int
	HasExited   bool
	ExitCode    int32
	IsOOMKilled bool
	// ExitedAt is zero unless the engine reports when the process exited.
	ExitedAt time.Time
}

// New returns an Engine for address. It does not connect.
func New(address string) (*Engine, error) {
	apiClient, err := client.New(client.WithHost(address))
	if err != nil {
		return nil, fmt.Errorf("creating a client for the container engine at %s: %w", address, err)
	}
	return &Engine{client: apiClient}, nil
}

// IsNotFound reports whether err means that a container or an image does not exist.
func IsNotFound(err error) bool {
	return errdefs.IsNotFound(err)
}

// Describe queries the engine's name and version.
func (e *Engine) Describe(ctx context.Context) (Description, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := e.client.ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		return Description{}, err
	}
	name, minCDIVersion := "Docker", version.MajorMinor(28, 2)
	if len(result.Components) > 0 && result.Components[0].Name == podmanComponent {
		name, minCDIVersion = "Podman", version.MajorMinor(5, 4)
	}
	engineVersion, err := version.ParseGeneric(result.Version)
	return Description{Name: name + " " + result.Version, InjectsCDI: err == nil && engineVersion.AtLeast(minCDIVersion)}, nil
}

// ListContainers returns the containers, running or not, whose label labelKey has labelValue.
func (e *Engine) ListContainers(ctx context.Context, labelKey, labelValue string) ([]Container, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	filters := client.Filters{}.Add("label", labelKey+"="+labelValue)
	result, err := e.client.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	if err != nil {
		return nil, fmt.Errorf("listing the containers: %w", err)
	}
	var containers []Container
	for _, item := range result.Items {
		containers = append(containers, Container{ID: item.ID, Labels: item.Labels})
	}
	return containers, nil
}

// CreateContainer creates a container, and returns its ID.
func (e *Engine) CreateContainer(ctx context.Context, spec *ContainerSpec) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := e.client.ContainerCreate(ctx, spec.buildCreateOptions())
	if err != nil {
		return "", fmt.Errorf("creating the container: %w", err)
	}
	return result.ID, nil
}

// StartContainer starts the process of a created container.
func (e *Engine) StartContainer(ctx context.Context, containerID string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err := e.client.ContainerStart(ctx, containerID, client.ContainerStartOptions{}); err != nil {
		return fmt.Errorf("starting the container: %w", err)
	}
	return nil
}

// InspectContainer returns the state of a container. Both PID and HasExited are zero if it has never been started.
func (e *Engine) InspectContainer(ctx context.Context, containerID string) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := e.client.ContainerInspect(ctx, containerID, client.ContainerInspectOptions{})
	if err != nil {
		return State{}, fmt.Errorf("inspecting the container: %w", err)
	}
	state := result.Container.State
	if state == nil {
		return State{}, fmt.Errorf("the engine reports no state for container %s", containerID)
	}
	switch state.Status {
	// Podman reports "stopped" until it has cleaned up after the process.
	case container.StateExited, container.StateDead, container.StateRemoving, "stopped":
		exitedAt, _ := time.Parse(time.RFC3339Nano, state.FinishedAt)
		return State{HasExited: true, ExitCode: int32(state.ExitCode), IsOOMKilled: state.OOMKilled, ExitedAt: exitedAt}, nil
	// Podman reports "initialized", with the PID of the OCI runtime, until the container's process has been executed.
	case container.StateCreated, "initialized":
		return State{}, nil
	default:
		return State{PID: state.Pid}, nil
	}
}

// WaitForExit blocks until a container does not run.
func (e *Engine) WaitForExit(ctx context.Context, containerID string) error {
	wait := e.client.ContainerWait(ctx, containerID, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
	select {
	case <-wait.Result:
		return nil
	case err := <-wait.Error:
		return fmt.Errorf("waiting for the container: %w", err)
	}
}

// SendSignal sends signal to the main process of a running container.
func (e *Engine) SendSignal(ctx context.Context, containerID string, signal syscall.Signal) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	signalName := unix.SignalName(signal)
	if _, err := e.client.ContainerKill(ctx, containerID, client.ContainerKillOptions{Signal: signalName}); err != nil {
		return fmt.Errorf("sending %s to the container: %w", signalName, err)
	}
	return nil
}

// StopContainer sends the image's stop signal, and SIGKILL after gracePeriod. It returns when the process has exited.
func (e *Engine) StopContainer(ctx context.Context, containerID string, gracePeriod time.Duration) error {
	_, err := e.client.ContainerStop(ctx, containerID, client.ContainerStopOptions{Timeout: new(int(gracePeriod.Seconds()))})
	return err
}

// ReadLogTail returns the last lines of a container's standard output and standard error, up to maxLogTailBytes.
func (e *Engine) ReadLogTail(ctx context.Context, containerID string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := e.client.ContainerLogs(ctx, containerID, client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Tail: logTailLineCount})
	if err != nil {
		return nil, fmt.Errorf("reading the container's log: %w", err)
	}
	defer stream.Close() //nolint:errcheck // The stream is only read.
	var output tailWriter
	if _, err := stdcopy.StdCopy(&output, &output, stream); err != nil {
		return nil, fmt.Errorf("reading the container's log: %w", err)
	}
	return output.tail, nil
}

// tailWriter keeps the last maxLogTailBytes that are written to it.
type tailWriter struct {
	tail []byte
}

func (w *tailWriter) Write(data []byte) (int, error) {
	w.tail = append(w.tail, data...)
	w.tail = w.tail[max(0, len(w.tail)-maxLogTailBytes):]
	return len(data), nil
}

// RemoveContainer kills and removes a container, given its ID or name. A container that does not exist is not an error.
func (e *Engine) RemoveContainer(ctx context.Context, containerID string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := e.client.ContainerRemove(ctx, containerID, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if err != nil && !IsNotFound(err) {
		return fmt.Errorf("removing the container: %w", err)
	}
	return nil
}
