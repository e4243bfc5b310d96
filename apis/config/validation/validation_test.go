package validation_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/apis/config"
	"github.com/berth-sh/berth/apis/config/scheme"
	"github.com/berth-sh/berth/apis/config/validation"
)

func TestValidateBerthArgs(t *testing.T) {
	testCases := map[string]struct {
		modify        func(*config.BerthArgs)
		expectedError string
	}{
		"shortlist disabled": {
			modify: func(args *config.BerthArgs) { args.ShortlistSize = 0 },
		},
		"negative shortlist size": {
			modify:        func(args *config.BerthArgs) { args.ShortlistSize = -1 },
			expectedError: "shortlistSize: Invalid value: -1: must not be negative",
		},
		"zero duration is reported by its name in the file": {
			modify:        func(args *config.BerthArgs) { args.BindRetryTimeout = 0 },
			expectedError: `bindPatience: Invalid value: "0s": must be positive`,
		},
		"two invalid fields": {
			modify: func(args *config.BerthArgs) {
				args.WorkloadReservationTimeout = 0
				args.PodReservationTimeout = -1
			},
			expectedError: `[holdTimeout: Invalid value: "0s": must be positive, ` +
				`reservationTimeout: Invalid value: "-1ns": must be positive]`,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			args := scheme.NewDefaultArgs()
			testCase.modify(&args)
			var actualError string
			if err := validation.ValidateBerthArgs(args); err != nil {
				actualError = err.Error()
			}
			if diff := cmp.Diff(testCase.expectedError, actualError); diff != "" {
				t.Errorf("unexpected error (-expected +actual):\n%s", diff)
			}
		})
	}
}
