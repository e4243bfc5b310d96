package attempt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/worker/cards"
	"github.com/berth-sh/berth/pkg/worker/engine"
	"github.com/berth-sh/berth/pkg/worker/jobspec"
)

// The reasons of the events that are not about the end of an attempt.
const (
	eventPulling = "Pulling"
	eventStarted = "AttemptStarted"
	eventKilling = "Killing"
)

// exitDetectionTimeout is how long the engine may take to notice that a process has exited.
const exitDetectionTimeout = 5 * time.Second

var (
	errCardUnavailable  = errors.New("the granted card is unavailable")
	errDirectoryMissing = errors.New("a mapped directory is unavailable")
	errStopRequested    = errors.New("the attempt was stopped before its container started")
)

// startContainer creates and starts the container of a claimed Job, and returns its ID.
func (a *Attempt) startContainer(ctx context.Context, spec *jobspec.Spec, environment map[string]string) (string, error) {
	image, err := a.ensureImage(ctx, spec)
	if err != nil {
		return "", err
	}
	containerSpec, err := a.buildContainer(ctx, spec, environment, image)
	if err != nil {
		return "", err
	}
	containerID, err := a.deps.Engine.CreateContainer(ctx, containerSpec)
	if err != nil {
		return "", err
	}
	a.updateState(func(state *State) { state.IsPending = false })
	state := a.State()
	if state.Stop != nil {
		return "", errStopRequested
	}
	if err := a.deps.Engine.StartContainer(ctx, containerID); err != nil {
		return "", err
	}

	a.applyCaps(ctx, containerID)
	var cardNames []string
	for _, cardGrant := range state.Grant.Grants {
		cardNames = append(cardNames, cardGrant.Card)
	}
	a.recordEvent(corev1.EventTypeNormal, eventStarted, fmt.Sprintf("Attempt %d started on worker %s with %s on %s",
		state.Number, a.deps.Cluster.WorkerName(), state.Grant.Grants[0].VRAM, strings.Join(cardNames, " and ")))
	return containerID, nil
}

// applyCaps limits a container that has just started, unless it has exited already. If the container's cgroup cannot be
// found, the agent's code still measures the container, and reports that it has no cap.
func (a *Attempt) applyCaps(ctx context.Context, containerID string) {
	containerState, _ := a.deps.Engine.InspectContainer(ctx, containerID)
	cgroup := cards.ReadCgroup(containerState.PID)
	if cgroup == "" {
		waitCtx, cancel := context.WithTimeout(ctx, exitDetectionTimeout)
		defer cancel()
		if containerState.HasExited || a.deps.Engine.WaitForExit(waitCtx, containerID) == nil {
			return
		}
	}
	state := a.State()
	a.deps.Cards.ApplyCaps(ctx, cards.Container{Pod: state.Pod(), ID: containerID, Cgroup: cgroup, DeviceChecksum: state.DeviceChecksum})
}

// ensureImage pulls the container's image if its imagePullPolicy requires that.
func (a *Attempt) ensureImage(ctx context.Context, spec *jobspec.Spec) (engine.Image, error) {
	if policy := spec.Container().ImagePullPolicy; policy != corev1.PullAlways {
		image, err := a.deps.Engine.InspectImage(ctx, spec.Image)
		if !engine.IsNotFound(err) {
			return image, err
		}
		if policy == corev1.PullNever {
			return engine.Image{}, fmt.Errorf("the worker does not have image %s, and imagePullPolicy is Never", spec.Image)
		}
	}

	pullCtx, cancelPull := context.WithCancel(ctx)
	defer cancelPull()
	a.mu.Lock()
	a.cancelPull = cancelPull
	isStopped := a.state.Stop != nil
	a.mu.Unlock()
	if isStopped {
		return engine.Image{}, errStopRequested
	}
	a.recordEvent(corev1.EventTypeNormal, eventPulling, "Pulling image "+spec.Image)
	if err := a.deps.Engine.PullImage(pullCtx, spec.Image); err != nil {
		return engine.Image{}, err
	}
	return a.deps.Engine.InspectImage(ctx, spec.Image)
}

func (a *Attempt) buildContainer(ctx context.Context, spec *jobspec.Spec, environment map[string]string, image engine.Image) (*engine.ContainerSpec, error) {
	record := a.State().Record
	emptyDirRoot, err := a.deps.StateDir.CreateEmptyDirs(record.Grant.PodUID, spec.ListEmptyDirNames())
	if err != nil {
		return nil, err
	}
	containerSpec, err := spec.BuildContainer(jobspec.ContainerInputs{
		Config:       a.deps.Config,
		Environment:  environment,
		Image:        image,
		EmptyDirRoot: emptyDirRoot,
	})
	if err != nil {
		return nil, err
	}
	for _, mount := range containerSpec.BindMounts {
		if _, err := os.Stat(mount.Source); err != nil {
			return nil, fmt.Errorf("%w: %w", errDirectoryMissing, err)
		}
	}
	record.DeviceChecksum, err = a.deps.Cards.InjectCards(ctx, record.Pod(), containerSpec, image.Env)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errCardUnavailable, err)
	}
	a.updateState(func(state *State) { state.DeviceChecksum = record.DeviceChecksum })
	containerSpec.Name = record.getContainerName()
	containerSpec.Labels, err = record.buildLabels(a.deps.Cluster.WorkerName())
	return containerSpec, err
}
