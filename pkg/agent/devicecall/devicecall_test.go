package devicecall

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestCall(t *testing.T) {
	testCases := map[string]struct {
		function      func() (int, error)
		expectedValue int
		expectedError string
	}{
		"value": {
			function:      func() (int, error) { return 7, nil },
			expectedValue: 7,
		},
		"error": {
			function:      func() (int, error) { return 0, errors.New("driver error") },
			expectedError: "driver error",
		},
		"panic": {
			function:      func() (int, error) { panic("corrupt") },
			expectedError: "panic: corrupt",
		},
		"timeout": {
			function: func() (int, error) {
				time.Sleep(2 * time.Second)
				return 7, nil
			},
			expectedError: "did not return in time",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()

				value, err := Call(ctx, testCase.function)

				RequireNoError(t, CheckValue("the value", value, testCase.expectedValue))
				if testCase.expectedError != "" {
					err = CheckErrorContains(err, testCase.expectedError)
				}
				RequireNoError(t, err)
				// Let an abandoned function return.
				time.Sleep(time.Minute)
			})
		})
	}
}

func TestSerializerWaitsForRunningCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var serializer Serializer
		sleep := func() error {
			time.Sleep(time.Second)
			return nil
		}
		start := time.Now()
		firstErr := make(chan error, 1)
		go func() { firstErr <- serializer.Run(t.Context(), "card", sleep) }()
		synctest.Wait()

		secondErr := serializer.Run(t.Context(), "card", sleep)

		RequireNoError(t, <-firstErr, secondErr, CheckValue("the total time", time.Since(start), 2*time.Second))
	})
}

func TestSerializerFailsImmediatelyWhileCallIsHung(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var serializer Serializer
		released := make(chan struct{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := serializer.Run(ctx, "hung", func() error {
			<-released
			return nil
		})
		RequireNoError(t, CheckValue("the error of the hung call", err, ErrTimeout))

		succeed := func() error { return nil }
		start := time.Now()
		RequireNoError(t,
			CheckValue("the error for the same key", serializer.Run(t.Context(), "hung", succeed), ErrTimeout),
			CheckValue("the error for another key", serializer.Run(t.Context(), "other", succeed), nil),
			CheckValue("the waiting time", time.Since(start), 0),
		)

		close(released)
		synctest.Wait()
		RequireNoError(t, serializer.Run(t.Context(), "hung", succeed))
	})
}
