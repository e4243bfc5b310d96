package binder

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// Gate decides, immediately before a Binding is sent, whether the pod still fits the node.
type Gate interface {
	// CanBind returns false if Wait must be called first, and an error if the pod must be scheduled again. If
	// hasWaited is true, CanBind returns true or an error. CanBind does not block.
	CanBind(pod *corev1.Pod, nodeName string, hasWaited bool) (bool, error)
	// Wait blocks until CanBind can decide.
	Wait(ctx context.Context, pod *corev1.Pod, nodeName string) error
}

// errBindCanceled wraps the Gate's reason for not sending a Binding.
var errBindCanceled = errors.New("the bind was canceled")

// gateCheck is the state of one bind at the Gate.
type gateCheck struct {
	pod       *corev1.Pod
	nodeName  string
	hasWaited bool
}

// WaitUntilBindable returns nil once the Gate allows pod to be bound to nodeName. It is for pods that another bind
// plugin binds.
func (b *Binder) WaitUntilBindable(ctx context.Context, pod *corev1.Pod, nodeName string) error {
	if err := b.acquireSlotThroughGate(ctx, &gateCheck{pod: pod, nodeName: nodeName}); err != nil {
		return err
	}
	b.releaseSlot()
	return nil
}

// acquireSlotThroughGate acquires an in-flight slot at a moment when the Gate allows the bind. The Gate is checked
// after the slot is acquired, because a burst can queue for seconds. The slot is released while the Gate waits.
func (b *Binder) acquireSlotThroughGate(ctx context.Context, check *gateCheck) error {
	for {
		if err := b.acquireSlot(ctx); err != nil {
			return err
		}
		canBind, err := b.options.Gate.CanBind(check.pod, check.nodeName, check.hasWaited)
		if canBind {
			return nil
		}
		b.releaseSlot()
		if err == nil {
			err = b.options.Gate.Wait(ctx, check.pod, check.nodeName)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errBindCanceled, err)
		}
		check.hasWaited = true
	}
}
