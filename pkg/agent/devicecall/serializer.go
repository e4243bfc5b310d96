package devicecall

import (
	"context"
	"errors"
	"sync"
)

// Serializer runs one call at a time for each key, so that a hung device blocks one thread instead of one for every
// retry. The zero value is ready to use.
type Serializer struct {
	mu    sync.Mutex
	slots map[string]*slot
}

// slot is the state of one key.
type slot struct {
	// semaphore has one element while a call is running.
	semaphore chan struct{}
	// timedOut is closed when the running call exceeds its deadline. It is nil while no call is running. Serializer.mu
	// guards the field.
	timedOut <-chan struct{}
}

// Call waits until no other call with key is running, and then behaves as the function Call does. It returns ErrTimeout
// immediately while an earlier call with key has timed out and is still running.
func (s *Serializer) Call[T any](ctx context.Context, key string, function func() (T, error)) (T, error) {
	acquired, err := s.acquire(ctx, key)
	if err != nil {
		var zero T
		return zero, err
	}
	timedOut := make(chan struct{})
	s.mu.Lock()
	acquired.timedOut = timedOut
	s.mu.Unlock()

	value, err := Call(ctx, func() (T, error) {
		defer s.release(acquired)
		return function()
	})
	if errors.Is(err, ErrTimeout) {
		close(timedOut)
	}
	return value, err
}

// Run is Call for a function that returns only an error.
func (s *Serializer) Run(ctx context.Context, key string, function func() error) error {
	_, err := s.Call(ctx, key, func() (struct{}, error) { return struct{}{}, function() })
	return err
}

// acquire waits until the slot of key is free, and takes it. It returns ErrTimeout if ctx ends or the running call
// times out first.
func (s *Serializer) acquire(ctx context.Context, key string) (*slot, error) {
	keySlot, timedOut := s.getOrCreateSlot(key)
	// A free slot takes precedence over an ended context, and over a timeout of a call that has since returned.
	select {
	case keySlot.semaphore <- struct{}{}:
		return keySlot, nil
	default:
	}
	select {
	case keySlot.semaphore <- struct{}{}:
		return keySlot, nil
	case <-timedOut:
		return nil, ErrTimeout
	case <-ctx.Done():
		return nil, ErrTimeout
	}
}

func (s *Serializer) release(acquired *slot) {
	s.mu.Lock()
	acquired.timedOut = nil
	s.mu.Unlock()
	<-acquired.semaphore
}

func (s *Serializer) getOrCreateSlot(key string) (keySlot *slot, timedOut <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots == nil {
		s.slots = map[string]*slot{}
	}
	if s.slots[key] == nil {
		s.slots[key] = &slot{semaphore: make(chan struct{}, 1)}
	}
	return s.slots[key], s.slots[key].timedOut
}
