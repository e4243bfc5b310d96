package scheme_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-sh/berth/apis/config"
	"github.com/berth-sh/berth/apis/config/scheme"
)

func TestDecodeArgs(t *testing.T) {
	defaults := config.BerthArgs{
		ShortlistSize:              1,
		BindTimeout:                5 * time.Second,
		BindRetryTimeout:           time.Minute,
		NominationSlack:            time.Minute,
		WorkloadReservationTimeout: 2 * time.Minute,
		MaxRetryDelay:              time.Minute,
		PodReservationTimeout:      5 * time.Minute,
	}
	testCases := map[string]struct {
		object   runtime.Object
		expected config.BerthArgs
	}{
		"no pluginConfig entry": {
			expected: defaults,
		},
		"empty object": {
			object:   &runtime.Unknown{Raw: []byte("{}")},
			expected: defaults,
		},
		"apiVersion and kind only": {
			object:   &runtime.Unknown{Raw: []byte(`{"apiVersion": "config.berth.sh/v1alpha1", "kind": "BerthArgs"}`)},
			expected: defaults,
		},
		"every field, with an explicit zero": {
			object: &runtime.Unknown{Raw: []byte(`{"shortlistSize": 0, "bindTimeout": "1s", "bindPatience": "2s",
				"nominationSlack": "3s", "holdTimeout": "4s", "maxRetryDelay": "5s", "reservationTimeout": "6s"}`)},
			expected: config.BerthArgs{
				ShortlistSize:              0,
				BindTimeout:                time.Second,
				BindRetryTimeout:           2 * time.Second,
				NominationSlack:            3 * time.Second,
				WorkloadReservationTimeout: 4 * time.Second,
				MaxRetryDelay:              5 * time.Second,
				PodReservationTimeout:      6 * time.Second,
			},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual, err := scheme.DecodeArgs(testCase.object)
			if err != nil {
				t.Fatalf("DecodeArgs() failed: %v", err)
			}
			if diff := cmp.Diff(testCase.expected, actual); diff != "" {
				t.Errorf("unexpected arguments (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestDecodeArgsRejectsInvalidInput(t *testing.T) {
	testCases := map[string]struct {
		encoded       string
		expectedError string
	}{
		"unknown field":      {encoded: "shortListLength: 1", expectedError: `unknown field "shortListLength"`},
		"negative size":      {encoded: "shortlistSize: -1", expectedError: "shortlistSize"},
		"zero duration":      {encoded: "bindPatience: 0s", expectedError: "bindPatience"},
		"unknown apiVersion": {encoded: "apiVersion: config.berth.sh/v2", expectedError: `version "config.berth.sh/v2"`},
		"unknown kind":       {encoded: "kind: Args", expectedError: `kind "Args"`},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			_, err := scheme.DecodeArgs(&runtime.Unknown{Raw: []byte(testCase.encoded)})
			if err == nil || !strings.Contains(err.Error(), testCase.expectedError) {
				t.Errorf("DecodeArgs() returned error %v, expected one that contains %q", err, testCase.expectedError)
			}
		})
	}
}

func TestUnifySharedFields(t *testing.T) {
	t.Run("one non-default value applies to every profile", func(t *testing.T) {
		first := scheme.NewDefaultArgs()
		second := scheme.NewDefaultArgs()
		second.WorkloadReservationTimeout = time.Hour
		if err := scheme.UnifySharedFields([]*config.BerthArgs{&first, &second}); err != nil {
			t.Fatalf("UnifySharedFields() failed: %v", err)
		}
		if first.WorkloadReservationTimeout != time.Hour {
			t.Errorf("holdTimeout of the first profile is %s, expected 1h", first.WorkloadReservationTimeout)
		}
	})
	t.Run("two non-default values conflict", func(t *testing.T) {
		first := scheme.NewDefaultArgs()
		first.WorkloadReservationTimeout = time.Second
		second := scheme.NewDefaultArgs()
		second.WorkloadReservationTimeout = time.Hour
		const expectedError = "holdTimeout is 1s in one profile and 1h0m0s in another"
		err := scheme.UnifySharedFields([]*config.BerthArgs{&first, &second})
		if err == nil || !strings.Contains(err.Error(), expectedError) {
			t.Errorf("UnifySharedFields() returned error %v, expected one that contains %q", err, expectedError)
		}
	})
}
