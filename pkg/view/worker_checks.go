package view

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/workerjob"
)

// credentialWarningPeriod is how long before the expiry of a worker's token the check warns.
const credentialWarningPeriod = 14 * 24 * time.Hour

// checkWorkers adds a section about workers, unless the cluster has none or the user may not list them.
func (c checker) checkWorkers(ctx context.Context, now time.Time) {
	workers, err := c.reader.listWorkers(ctx)
	if len(workers) == 0 && (err == nil || apierrors.IsForbidden(err)) {
		return
	}
	c.report.StartSection("Workers")
	if err != nil {
		c.addReadError("workers", err)
		return
	}
	for index := range workers {
		c.checkWorker(&workers[index], now)
	}
	c.checkWorkerPolicies(ctx)
	c.checkWorkerJobs(ctx, now)
}

func (c checker) checkWorker(worker *v1alpha1.GPUWorker, now time.Time) {
	renewalStep := "run kubectl berth create-worker " + worker.Name + " again, and install the new kubeconfig"
	expiry, parseErr := time.Parse(time.RFC3339, worker.Annotations[v1alpha1.AnnotationCredentialExpiry])
	hasExpiry := parseErr == nil
	isReady, reason, message := workerjob.GetReadiness(worker)
	logStep := "if the machine is on, run journalctl -u berth-worker there"
	isUnhealthy := func(card v1alpha1.WorkerCard) bool { return !card.Healthy }
	switch {
	case hasExpiry && !now.Before(expiry):
		c.report.AddFailure(worker.Name, "its token expired on "+expiry.Format(time.DateOnly), renewalStep)
	case hasExpiry && expiry.Sub(now) < credentialWarningPeriod:
		c.report.AddWarning(worker.Name, "its token expires on "+expiry.Format(time.DateOnly), renewalStep)
	case slices.Contains([]string{v1alpha1.ReasonPaused, v1alpha1.ReasonOutsideHours, v1alpha1.ReasonDesktopBusy}, reason):
		c.report.AddPass(worker.Name, fmt.Sprintf("connected, and its owner has priority (%s)", reason))
	case !isReady:
		c.report.AddWarning(worker.Name, fmt.Sprintf("not Ready (%s): %s", reason, message), logStep)
	case len(worker.Status.Cards) == 0 || slices.ContainsFunc(worker.Status.Cards, isUnhealthy):
		c.report.AddWarning(worker.Name, "a card is missing or unhealthy", logStep)
	default:
		c.report.AddPass(worker.Name, fmt.Sprintf("Ready, with %s and %s",
			display.FormatCount(len(worker.Status.Cards), "card"), display.FormatCount(len(worker.Status.Jobs), "Job")))
	}
}

func (c checker) checkWorkerPolicies(ctx context.Context) {
	const checkName = "claims"
	enforced, err := c.reader.listEnforcedAdmissionPolicies(ctx)
	if err != nil {
		c.addReadError(checkName, err)
		return
	}
	required := []string{"berth-worker-own-objects", "berth-worker-jobs", "berth-claim-author", "berth-attempt-jobs"}
	if missing := slices.DeleteFunc(required, enforced.Has); len(missing) > 0 {
		c.report.AddFailure(checkName, "not enforced: "+strings.Join(missing, ", "), reinstallStep)
		return
	}
	c.report.AddPass(checkName, "each worker is restricted to the Jobs that it has claimed")
}

func (c checker) checkWorkerJobs(ctx context.Context, now time.Time) {
	const checkName = "jobs"
	jobs, err := c.reader.ListUnclaimedWorkerJobs(ctx, metav1.NamespaceAll, now)
	if err != nil {
		c.addReadError(checkName, err)
		return
	}
	if len(jobs) == 0 {
		c.report.AddPass(checkName, "no Job is waiting for a worker")
		return
	}
	nextStep := fmt.Sprintf("run kubectl berth explain -n %s job/%s", jobs[0].Namespace, jobs[0].Name)
	c.report.AddWarning(checkName, display.FormatCount(len(jobs), "Job")+" waiting for a worker", nextStep)
}
