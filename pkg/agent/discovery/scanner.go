// Package discovery enumerates a node's devices and reads their hardware data. A driver or device that fails, hangs or
// panics does not affect the others.
package discovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/device"
)

// maxPauseDuration is how long a card keeps its previous reading while its driver is paused. It exceeds the timeout of
// a reset, so a longer pause means that the driver is hung.
const maxPauseDuration = 3 * time.Minute

// Scanner reads the devices of one node. Calls to Scan must not overlap.
type Scanner struct {
	// Node is the name of the node, from which the GPUCard names are derived.
	Node    string
	Drivers []device.Driver
	// Timeout limits the listing of each driver's devices, and then the reading of each device.
	Timeout time.Duration

	calls devicecall.Serializer
	// previous has the result of the previous scan for each of Drivers.
	previous []driverScan
}

// driverScan is the result of scanning one driver.
type driverScan struct {
	// cards is keyed by GPUCard name.
	cards map[string]*model.Card
	// pausedSince holds the time of the first of the consecutive scans that found a card paused, by GPUCard name.
	pausedSince map[string]time.Time
	err         error
}

// Scan reads all devices concurrently. A card whose driver returns device.ErrPaused keeps its previous reading
// for up to maxPauseDuration.
func (s *Scanner) Scan(ctx context.Context) *model.Inventory {
	if s.previous == nil {
		s.previous = make([]driverScan, len(s.Drivers))
	}
	scans := make([]driverScan, len(s.Drivers))
	var group sync.WaitGroup
	for driverIndex := range s.Drivers {
		group.Go(func() {
			scans[driverIndex] = s.scanDriver(ctx, driverIndex)
		})
	}
	group.Wait()
	s.previous = scans

	cards := map[string]*model.Card{}
	var errs []error
	for _, scan := range scans {
		maps.Copy(cards, scan.cards)
		errs = append(errs, scan.err)
	}
	return &model.Inventory{Cards: cards, DriverErr: errors.Join(errs...)}
}

func (s *Scanner) scanDriver(ctx context.Context, driverIndex int) driverScan {
	previous := s.previous[driverIndex]
	devices, err := s.callWithTimeout(ctx, strconv.Itoa(driverIndex), s.Drivers[driverIndex].ListDevices)
	scan := driverScan{cards: map[string]*model.Card{}, pausedSince: map[string]time.Time{}, err: err}
	if errors.Is(err, device.ErrPaused) {
		for cardName, card := range previous.cards {
			scan.cards[cardName] = newFailedCard(card.Device, err)
		}
	}

	var cardsMu sync.Mutex
	var group sync.WaitGroup
	for _, gpu := range devices {
		group.Go(func() {
			cardName := objectname.ForCard(s.Node, gpu.Address())
			card := s.scanDevice(ctx, cardName, gpu)
			cardsMu.Lock()
			defer cardsMu.Unlock()
			scan.cards[cardName] = card
		})
	}
	group.Wait()
	scan.restorePausedCards(previous)
	assignLinkGroups(scan.cards)
	return scan
}

// restorePausedCards replaces the reading of each paused card with that of the previous scan, unless the card has been
// paused for more than maxPauseDuration.
func (s *driverScan) restorePausedCards(previous driverScan) {
	for cardName, card := range s.cards {
		if !errors.Is(card.Fault, device.ErrPaused) {
			continue
		}
		pausedSince, wasPaused := previous.pausedSince[cardName]
		if !wasPaused {
			pausedSince = time.Now()
		}
		s.pausedSince[cardName] = pausedSince
		previousCard := previous.cards[cardName]
		if previousCard != nil && time.Since(pausedSince) <= maxPauseDuration {
			s.cards[cardName] = previousCard
		}
	}
}

// scanDevice reads one device, and returns any error as the card's Fault.
func (s *Scanner) scanDevice(ctx context.Context, cardName string, gpu device.Device) *model.Card {
	card, err := s.callWithTimeout(ctx, cardName, func(ctx context.Context) (*model.Card, error) {
		return readCard(ctx, gpu)
	})
	if err != nil {
		return newFailedCard(gpu, err)
	}
	return card
}

// newFailedCard returns the reading of a device whose driver returned err.
func newFailedCard(gpu device.Device, err error) *model.Card {
	if _, isDriverFault := errors.AsType[*device.Fault](err); isDriverFault {
		return &model.Card{Device: gpu, Fault: err}
	}
	return &model.Card{Device: gpu, Fault: fmt.Errorf("the card does not respond: %w", err)}
}

func (s *Scanner) callWithTimeout[T any](ctx context.Context, key string, function func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	return s.calls.Call(ctx, key, func() (T, error) { return function(ctx) })
}
