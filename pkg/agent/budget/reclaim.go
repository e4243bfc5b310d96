package budget

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/agent/budgetfile"
	"github.com/berth-sh/berth/pkg/agent/model"
)

// The reasons of the events on a borrower's pod.
const (
	// EventReclaiming tells the borrower to release VRAM before a deadline.
	EventReclaiming = "Reclaiming"
	// EventReclaimed means that the borrower was stopped at the deadline.
	EventReclaimed = "Reclaimed"
)

// stopGracePeriod is the time between SIGTERM and SIGKILL for a borrower whose pod's grace period has already passed.
const stopGracePeriod = 2 * time.Second

func (e *entry) isReclaiming() bool {
	return e.running != nil && !e.running.reclaim.Deadline.IsZero()
}

// reclaimBorrowedVRAM notifies each borrower whose usage is above its desired cap, and stops it if that is still so at
// the end of its grace period.
func (s *cardSync) reclaimBorrowedVRAM(ctx context.Context) {
	if !s.isUsageKnown {
		return
	}
	for _, e := range s.card.listBorrowers() {
		running := e.running
		if s.isObserved || e.computeAllowedUsage() <= running.desiredCap {
			running.reclaim = budgetfile.Reclaim{}
			continue
		}
		running.reclaim.Target = running.desiredCap
		if !e.isReclaiming() {
			s.notifyBorrower(e)
		}
		if !s.now.Before(running.reclaim.Deadline) {
			s.opts.Containers.StopAsync(context.WithoutCancel(ctx), s.newStopRequest(e))
		}
	}
}

// notifyBorrower starts the grace period of a borrower, and records an event on its pod.
func (s *cardSync) notifyBorrower(e *entry) {
	reclaim := &e.running.reclaim
	// The deadline is published in whole seconds, and is rounded up so that the grace period is never shortened.
	gracePeriodEnd := s.now.Add(s.opts.Admission.FindGracePeriod(e.key.PodUID))
	reclaim.Deadline = gracePeriodEnd.Add(time.Second - time.Nanosecond).Truncate(time.Second).UTC()
	s.opts.RecordEvent(model.PodEvent{
		Pod:    e.pod,
		PodUID: e.key.PodUID,
		Type:   corev1.EventTypeWarning,
		Reason: EventReclaiming,
		Message: fmt.Sprintf("Container %q uses %s of card %s, which includes borrowed VRAM that another budget needs. "+
			"The container is stopped at %s unless it uses at most %s by then",
			e.key.Container, e.running.used.CeilString(), s.card.name,
			reclaim.Deadline.Format(time.RFC3339), reclaim.Target.FloorString()),
	})
}

func (s *cardSync) newStopRequest(e *entry) model.StopRequest {
	return model.StopRequest{
		ContainerID: e.running.ID,
		GracePeriod: stopGracePeriod,
		Reason:      EventReclaimed,
		Message: fmt.Sprintf("the container used %s of card %s at the end of its grace period, and had to release all but %s; "+
			"only its minimum of %s is guaranteed",
			e.running.used.CeilString(), s.card.name,
			e.running.reclaim.Target.FloorString(), e.grant.VRAM.FloorString()),
	}
}

// describeWait returns the reason why the card is not settled.
func (s *cardSync) describeWait() string {
	for _, e := range s.card.entries {
		if e.isReclaiming() {
			return fmt.Sprintf("waiting until %s for pod %s to release borrowed VRAM",
				e.running.reclaim.Deadline.Format(time.RFC3339), e.pod)
		}
	}
	if !s.isUsageKnown {
		return "waiting for the card's usage to be readable, so that the caps of burstable containers can be lowered"
	}
	return "waiting for the caps of burstable containers to be lowered"
}
