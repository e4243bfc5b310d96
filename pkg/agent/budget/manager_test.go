package budget

import (
	"context"
	"testing"

	"github.com/berth-sh/berth/test/fixture"
)

// Package agent tests resizes and bursts, which involve several managers.
func TestLockCardWithCanceledContext(t *testing.T) {
	manager := NewManager(Options{})
	canceledCtx, cancel := context.WithCancel(t.Context())
	cancel()

	card, isLocked := manager.lockCard(canceledCtx, "first")
	fixture.RequireNoError(t, fixture.CheckValue("result for a free lock", isLocked, true))
	_, isLocked = manager.lockCard(canceledCtx, "first")
	fixture.RequireNoError(t, fixture.CheckValue("result for a held lock", isLocked, false))
	_, isLocked = manager.lockCard(canceledCtx, "second")
	fixture.RequireNoError(t, fixture.CheckValue("result for another card", isLocked, true))

	card.unlock()
	_, isLocked = manager.lockCard(canceledCtx, "first")
	fixture.RequireNoError(t, fixture.CheckValue("result for a released lock", isLocked, true))
}
