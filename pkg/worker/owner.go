package worker

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/worker/capacity"
)

// yieldToOwner stops the preemptible Jobs that the desktop, a pause or the hours exclude, and any Job whose container
// has not started yet. It returns the Accepting condition, which says whether a Job may start.
func (w *worker) yieldToOwner(workstation *capacity.Workstation, now time.Time) metav1.Condition {
	contentions := workstation.ListContentions()
	for _, contention := range contentions {
		w.lastContention = contention.Message
		w.contendedAt = now
		for _, jobUID := range contention.VictimUIDs {
			w.attempts[jobUID].RequestStop(contention.Message)
		}
	}

	accepting := w.buildAcceptingCondition(len(contentions) > 0, now)
	for _, allocation := range workstation.Allocations {
		running := w.attempts[allocation.JobUID]
		switch accepting.Reason {
		case v1alpha1.ReasonPaused, v1alpha1.ReasonOutsideHours:
			if allocation.Record.Preemptible {
				running.RequestStop(accepting.Message)
			}
			running.CancelIfPending(accepting.Message)
		case v1alpha1.ReasonDesktopBusy:
			running.CancelIfPending(accepting.Message)
		}
	}
	return accepting
}

func (w *worker) buildAcceptingCondition(isContended bool, now time.Time) metav1.Condition {
	switch {
	case w.deps.StateDir.IsPaused():
		return newNotAccepting(v1alpha1.ReasonPaused, "the workstation's owner has paused the worker")
	case !w.deps.Config.Hours.Includes(now):
		return newNotAccepting(v1alpha1.ReasonOutsideHours, "the time is outside the hours in the worker's configuration")
	case w.engineErr != nil:
		return newNotAccepting(v1alpha1.ReasonRuntimeUnavailable, "the container engine is unavailable: "+w.engineErr.Error())
	case isContended || now.Sub(w.contendedAt) < w.deps.Config.ResumeDelay.Duration:
		return newNotAccepting(v1alpha1.ReasonDesktopBusy, "the desktop has recently needed VRAM that was granted to Jobs: "+w.lastContention)
	default:
		return metav1.Condition{
			Type:    v1alpha1.ConditionAccepting,
			Status:  metav1.ConditionTrue,
			Reason:  v1alpha1.ReasonAccepting,
			Message: "the worker starts the Jobs that fit",
		}
	}
}

func newNotAccepting(reason, message string) metav1.Condition {
	return metav1.Condition{Type: v1alpha1.ConditionAccepting, Status: metav1.ConditionFalse, Reason: reason, Message: message}
}
