package nvidia

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// addressReadTimeout is how long the listing waits for the PCI address of a card. The first call for a card initializes
// it, which takes seconds without the persistence daemon.
const addressReadTimeout = 10 * time.Second

// addressRead is the query for the PCI address of one card. Each query has its own goroutine and its result is cached,
// so that one hung card cannot block the listing of the others.
type addressRead struct {
	deadline time.Time
	// done is closed when address is set.
	done chan struct{}
	// address is empty if the query failed.
	address string
}

func (r *addressRead) hasFailed() bool {
	return isClosed(r.done) && r.address == ""
}

// waitForResult reports whether the query has returned, after waiting until its deadline at most.
func (r *addressRead) waitForResult(ctx context.Context) bool {
	if isClosed(r.done) {
		return true
	}
	ctx, cancel := context.WithDeadline(ctx, r.deadline)
	defer cancel()
	return waitForClose(ctx, r.done)
}

// listAddresses returns the PCI addresses of the cardCount cards of s. A card that fell off the bus before its address
// was cached is omitted. So is a card whose query hangs, and the error names its index.
func (d *Driver) listAddresses(ctx context.Context, s *session, cardCount int) ([]string, error) {
	// The removal of a card changes the indexes of the others.
	if cardCount < len(s.addressReads) {
		clear(s.addressReads)
	}
	for index := range cardCount {
		if read := s.addressReads[index]; read == nil || read.hasFailed() {
			s.addressReads[index] = d.startAddressRead(index)
		}
	}

	var addresses []string
	var errs []error
	for index := range cardCount {
		read := s.addressReads[index]
		hasReturned := read.waitForResult(ctx)
		switch {
		case !hasReturned:
			errs = append(errs, fmt.Errorf("the NVIDIA card at index %d does not respond", index))
		case read.address != "":
			addresses = append(addresses, read.address)
		}
	}
	return addresses, errors.Join(errs...)
}

func (d *Driver) startAddressRead(index int) *addressRead {
	read := &addressRead{deadline: time.Now().Add(addressReadTimeout), done: make(chan struct{})}
	go func() {
		defer close(read.done)
		// After an error, the address stays empty and the next listing repeats the query.
		_ = d.withSession(func(s *session) error {
			read.address = s.readAddress(index)
			return nil
		})
	}()
	return read
}

// readAddress returns the PCI address of the card at index, or "" if the card does not respond.
func (s *session) readAddress(index int) string {
	handle, ret := s.nvml.DeviceGetHandleByIndex(index)
	if ret != nvml.SUCCESS {
		return ""
	}
	pciInfo, ret := handle.GetPciInfo()
	if ret != nvml.SUCCESS {
		return ""
	}
	return formatPCIAddress(pciInfo)
}

func formatPCIAddress(info nvml.PciInfo) string {
	return fmt.Sprintf("%04x:%02x:%02x.0", info.Domain, info.Bus, info.Device)
}
