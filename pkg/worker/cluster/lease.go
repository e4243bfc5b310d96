package cluster

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/core/objectname"
)

const (
	// renewalsPerDuration is the same as the kubelet's.
	renewalsPerDuration = 4
	// leaseCheckPeriod bounds how long the worker takes to notice that the machine has slept, or that the network is back.
	leaseCheckPeriod = time.Second
)

// IsConnected reports whether the worker's Lease is known to be valid.
func (c *Client) IsConnected() bool {
	return time.Now().UnixNano() < c.leaseExpiry.Load()
}

// Run renews the Lease, maintains the watches and sends the events, until ctx ends.
//
// After a failed renewal, or after the machine has slept past the Lease, Run replaces the connections and the watches.
// A connection that the server has closed meanwhile would otherwise deliver no event until its health check timed out.
func (c *Client) Run(ctx context.Context) {
	logger := logr.FromContextOrDiscard(ctx)
	go c.sendEvents(ctx)
	renewalInterval := c.opts.LeaseDuration / renewalsPerDuration
	ticker := time.NewTicker(leaseCheckPeriod)
	defer ticker.Stop()

	var renewedAt time.Time
	var lastErr error
	for ctx.Err() == nil {
		// Round discards the monotonic reading. Abs handles a wall clock that was set back.
		now := time.Now().Round(0)
		if now.Sub(renewedAt).Abs() >= renewalInterval {
			needsReconnect := lastErr != nil || !c.IsConnected()
			if needsReconnect {
				c.dialer.CloseAll()
			}
			err := c.renewLease(ctx, now)
			if err == nil {
				if needsReconnect {
					logger.Info("Connected to the API server", "worker", c.workerName)
					c.restartWatches(ctx)
				}
				renewedAt = now
				c.leaseExpiry.Store(now.Add(c.opts.LeaseDuration).UnixNano())
			} else if isNewFailure(err, lastErr) && ctx.Err() == nil {
				logger.Error(err, describeRenewalFailure(err), "worker", c.workerName, "kubeconfig", c.opts.Kubeconfig)
			}
			if needsReconnect {
				c.opts.OnChange()
			}
			lastErr = err
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// isNewFailure reports whether err has another cause than lastErr, which may be nil. All network errors are one cause.
func isNewFailure(err, lastErr error) bool {
	return lastErr == nil || apierrors.ReasonForError(err) != apierrors.ReasonForError(lastErr)
}

// describeRenewalFailure returns the log message for an error of renewLease.
func describeRenewalFailure(err error) string {
	const renewalStep = "run kubectl berth create-worker, install the kubeconfig that it prints, and restart the worker"
	switch {
	case apierrors.IsUnauthorized(err):
		return "The API server rejects the token, which has expired or been revoked; " + renewalStep
	case apierrors.IsNotFound(err):
		return "The Lease does not exist, so the kubeconfig's context is not the name of a GPUWorker; " + renewalStep
	default:
		return "Failed to renew the Lease; retrying"
	}
}

// renewLease updates the Lease, which was created together with the credential.
func (c *Client) renewLease(ctx context.Context, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, min(requestTimeout, c.opts.LeaseDuration/2))
	defer cancel()
	name := objectname.ForWorkerLease(c.workerName)
	lease := &coordinationv1.Lease{}
	if err := c.coordination.Get().Namespace(c.leaseNamespace).Resource("leases").Name(name).Do(ctx).Into(lease); err != nil {
		return err
	}
	lease.Spec.HolderIdentity = &c.workerName
	lease.Spec.LeaseDurationSeconds = new(int32(c.opts.LeaseDuration.Seconds()))
	lease.Spec.RenewTime = new(metav1.NewMicroTime(now))
	return c.coordination.Put().Namespace(c.leaseNamespace).Resource("leases").Name(name).Body(lease).Do(ctx).Error()
}
