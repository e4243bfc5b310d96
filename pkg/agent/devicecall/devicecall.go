// Package devicecall calls code that may hang or panic, such as a GPU driver, with a timeout, panic recovery and
// per-key serialization.
package devicecall

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// DriverTimeout limits a call that may have to initialize a driver. NVML takes seconds to start on a node with many
	// cards.
	DriverTimeout = 20 * time.Second
	// SampleTimeout limits one reading of a card's usage or clocks.
	SampleTimeout = 2 * time.Second
)

// ErrTimeout means that this call, or an earlier call with the same key, did not return before its context ended.
var ErrTimeout = errors.New("the call did not return in time")

type result[T any] struct {
	value T
	err   error
}

// Call runs function in a new goroutine and returns its result. A panic is returned as an error. If ctx ends first,
// Call returns ErrTimeout and leaves function running.
func Call[T any](ctx context.Context, function func() (T, error)) (T, error) {
	results := make(chan result[T], 1)
	go func() {
		var outcome result[T]
		defer func() {
			if cause := recover(); cause != nil {
				outcome.err = fmt.Errorf("panic: %v", cause)
			}
			results <- outcome
		}()
		outcome.value, outcome.err = function()
	}()
	select {
	case outcome := <-results:
		return outcome.value, outcome.err
	case <-ctx.Done():
		var zero T
		return zero, ErrTimeout
	}
}

// Run is Call for a function that returns only an error.
func Run(ctx context.Context, function func() error) error {
	_, err := Call(ctx, func() (struct{}, error) { return struct{}{}, function() })
	return err
}
