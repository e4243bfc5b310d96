package usage

import (
	"context"
	"time"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

// charge is what the kernel had charged to one container's cgroup at readAt.
type charge struct {
	current size.Bytes
	peak    size.Bytes
	readAt  time.Time
	// clientVRAM and budget are the VRAM and Budget of the container's reading at that time.
	clientVRAM size.Bytes
	budget     size.Bytes
}

// isReusable reports whether c may stand in for the charge at now of the container of reading, whose VRAM is that of
// its clients. Under an unchanged cap the charge cannot exceed the budget, so an old one hides no violation.
func (c charge) isReusable(reading model.UsageReading, now time.Time, maxAge time.Duration) bool {
	isUnchanged := c.clientVRAM == reading.VRAM && c.budget == reading.Budget
	isCapped := reading.Cap != "" && c.current <= reading.Budget
	return isUnchanged && isCapped && now.Sub(c.readAt) < maxAge
}

// chargeReader reads the charges for one sample of a card.
type chargeReader struct {
	device device.CgroupUsageReader
	now    time.Time
	maxAge time.Duration
	// previous and current are keyed by container ID. previous is from the card's last sample, and is not modified.
	previous map[string]charge
	current  map[string]charge
}

// readCharge returns the charge of cgroup, which belongs to the container of reading. It reuses the previous charge
// where it can, because two files for each container are most of the cost of a sample.
func (r *chargeReader) readCharge(ctx context.Context, reading model.UsageReading, cgroup string) charge {
	result, exists := r.previous[reading.ContainerID]
	if !exists || !result.isReusable(reading, r.now, r.maxAge) {
		result = charge{readAt: r.now, clientVRAM: reading.VRAM, budget: reading.Budget}
		result.current, result.peak = r.device.ReadCgroupUsage(ctx, cgroup)
	}
	r.current[reading.ContainerID] = result
	return result
}

// newChargeReader returns a reader for a sample of card that is taken at now, or nil if the kernel does not account for
// the card's VRAM.
func (m *Manager) newChargeReader(cardName string, card *model.Card, now time.Time) *chargeReader {
	cgroupReader, ok := card.Device.(device.CgroupUsageReader)
	if !ok {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	previous := m.getOrCreateCardLocked(cardName).charges
	return &chargeReader{
		device:   cgroupReader,
		now:      now,
		maxAge:   m.opts.MaxChargeAge,
		previous: previous,
		current:  make(map[string]charge, len(previous)),
	}
}

// storeCharges keeps the charges that reader has returned for the next sample of a card.
func (m *Manager) storeCharges(cardName string, reader *chargeReader) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.getOrCreateCardLocked(cardName).charges = reader.current
}
