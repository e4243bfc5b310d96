package worker

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/worker/cluster"
)

const (
	// minPublishInterval lets Jobs that start or end together share one write.
	minPublishInterval = 100 * time.Millisecond
	// finalPublishTimeout limits how long an unreachable API server delays the worker's exit.
	finalPublishTimeout = 3 * time.Second
)

// statusPublisher writes the GPUWorker's status whenever it differs from the desired one.
type statusPublisher struct {
	client  *cluster.Client
	wakeUp  trigger
	desired atomic.Pointer[v1alpha1.GPUWorkerStatus]
}

func newStatusPublisher(client *cluster.Client) *statusPublisher {
	return &statusPublisher{client: client, wakeUp: make(trigger, 1)}
}

// setDesired replaces the desired status, whose conditions are only those that the worker owns. It does not block.
func (p *statusPublisher) setDesired(status v1alpha1.GPUWorkerStatus) {
	p.desired.Store(&status)
	p.wakeUp.fire()
}

// run publishes until ctx ends. It needs no retry of its own, because the worker calls setDesired periodically.
func (p *statusPublisher) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.wakeUp:
		}
		err := p.publish(ctx, *p.desired.Load())
		if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			logr.FromContextOrDiscard(ctx).Error(err, "Failed to write the GPUWorker's status")
		}
		time.Sleep(minPublishInterval)
	}
}

func (p *statusPublisher) publish(ctx context.Context, desired v1alpha1.GPUWorkerStatus) error {
	current := p.client.FindWorker()
	if current == nil || !p.client.IsConnected() {
		return nil
	}
	updated := &v1alpha1.GPUWorker{ObjectMeta: current.ObjectMeta, Status: desired}
	updated.Status.Conditions = slices.Clone(current.Status.Conditions)
	for _, condition := range desired.Conditions {
		meta.SetStatusCondition(&updated.Status.Conditions, condition)
	}
	if equality.Semantic.DeepEqual(current.Status, updated.Status) {
		return nil
	}
	return p.client.UpdateWorkerStatus(ctx, updated)
}

// publishStopped reports that the worker accepts no Jobs, so that Kueue admits none before the Lease has expired.
func (p *statusPublisher) publishStopped(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, finalPublishTimeout)
	defer cancel()
	desired := p.desired.Load()
	if desired == nil {
		return
	}
	status := *desired
	status.Conditions = []metav1.Condition{newNotAccepting(v1alpha1.ReasonStopped, "berth-worker has exited")}
	if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return p.publish(ctx, status) }); err != nil {
		logr.FromContextOrDiscard(ctx).Error(err, "Failed to report that the worker has stopped")
	}
}
