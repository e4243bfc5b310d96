package worker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"github.com/berth-sh/berth/pkg/worker/attempt"
	"github.com/berth-sh/berth/pkg/worker/cards"
	"github.com/berth-sh/berth/pkg/worker/engine"
)

const (
	// engineCheckPeriod is long, because each request starts Podman's service again if that has exited while idle.
	engineCheckPeriod = time.Minute
	engineRetryPeriod = 2 * time.Second
)

var errEngineNotContacted = errors.New("the worker has not contacted it yet")

// engineReport is the result of one check of the container engine.
type engineReport struct {
	// err is why the engine is unavailable. If it is not nil, the other fields are not set.
	err         error
	description engine.Description
	// containers are this worker's, by descending attempt number.
	containers []foundContainer
}

// foundContainer is a container that the engine has listed.
type foundContainer struct {
	id     string
	record attempt.Record
	// pid is 0 unless the container runs.
	pid int
}

// engineMonitor checks the container engine periodically. It keeps listing the containers after the first check, because
// the engine may complete a creation after the process that requested it was killed.
type engineMonitor struct {
	engine     *engine.Engine
	workerName string
	wakeUp     trigger
	reports    chan engineReport
}

func newEngineMonitor(containerEngine *engine.Engine, workerName string) *engineMonitor {
	return &engineMonitor{engine: containerEngine, workerName: workerName, wakeUp: make(trigger, 1), reports: make(chan engineReport)}
}

func (m *engineMonitor) run(ctx context.Context) {
	for {
		report, err := m.checkEngine(ctx)
		period := engineCheckPeriod
		if err != nil {
			report = engineReport{err: err}
			period = engineRetryPeriod
		}
		select {
		case <-ctx.Done():
			return
		case m.reports <- report:
		}
		select {
		case <-ctx.Done():
			return
		case <-m.wakeUp:
		case <-time.After(period):
		}
	}
}

func (m *engineMonitor) checkEngine(ctx context.Context) (engineReport, error) {
	description, err := m.engine.Describe(ctx)
	if err != nil {
		return engineReport{}, err
	}
	containers, err := m.engine.ListContainers(ctx, attempt.LabelWorker, m.workerName)
	if err != nil {
		return engineReport{}, err
	}
	report := engineReport{description: description}
	for _, container := range containers {
		record, err := attempt.ParseRecord(container.Labels)
		if err != nil {
			logr.FromContextOrDiscard(ctx).Error(err, "Ignoring a container that has this worker's label", "containerID", container.ID)
			continue
		}
		state, err := m.engine.InspectContainer(ctx, container.ID)
		if engine.IsNotFound(err) {
			continue
		}
		if err != nil {
			return engineReport{}, err
		}
		report.containers = append(report.containers, foundContainer{id: container.ID, record: record, pid: state.PID})
	}
	slices.SortFunc(report.containers, func(a, b foundContainer) int { return cmp.Compare(b.record.Number, a.record.Number) })
	return report, nil
}

// applyEngineReport adopts each container whose Job has no attempt. A second container of one Job is adopted by a later
// report, and is then found to be stale.
func (w *worker) applyEngineReport(ctx context.Context, report engineReport) {
	if report.err != nil && (w.engineErr == nil || errors.Is(w.engineErr, errEngineNotContacted)) {
		w.logger.Error(report.err, "The container engine is unavailable; retrying", "engine", w.deps.Config.Engine)
	}
	w.engineErr = report.err
	if report.err != nil {
		return
	}
	if !w.hasAdopted {
		w.logger.Info("Connected to the container engine", "engine", report.description.Name)
		var running []cards.Container
		for _, found := range report.containers {
			if found.pid != 0 {
				running = append(running, cards.Container{
					Pod:            found.record.Pod(),
					ID:             found.id,
					Cgroup:         cards.ReadCgroup(found.pid),
					DeviceChecksum: found.record.DeviceChecksum,
				})
			}
		}
		w.deps.Cards.Connect(ctx, w.deps.Engine, report.description, running)
		w.removeOrphanedFiles(report.containers)
		w.hasAdopted = true
	}
	for _, found := range report.containers {
		if w.attempts[found.record.JobUID] == nil {
			w.attempts[found.record.JobUID] = attempt.Adopt(ctx, w.deps, found.record, found.id)
		}
	}
}

// removeOrphanedFiles removes the files of the attempts that have none of containers.
func (w *worker) removeOrphanedFiles(containers []foundContainer) {
	podUIDs, err := w.deps.StateDir.ListAttempts()
	for _, podUID := range podUIDs {
		if !slices.ContainsFunc(containers, func(found foundContainer) bool { return found.record.Grant.PodUID == podUID }) {
			err = errors.Join(err, w.deps.StateDir.RemoveAttempt(podUID))
		}
	}
	if err != nil {
		w.logger.Error(err, "Failed to remove the files of earlier attempts")
	}
}
