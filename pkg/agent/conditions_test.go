package agent

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/agent/clocklock"
	"github.com/berth-sh/berth/pkg/agent/throttle"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestBuildClockStableCondition(t *testing.T) {
	episode := &throttle.Episode{Reason: device.ThrottlePowerLimit, Unit: "GPU", MHz: 510, MaxMHz: 918, Watts: 20}
	testCases := map[string]struct {
		clocks          throttle.Status
		lock            clocklock.Status
		expectedStatus  metav1.ConditionStatus
		expectedMessage string
	}{
		"stable and locked": {
			lock:            clocklock.Status{IsLocked: true},
			expectedStatus:  metav1.ConditionTrue,
			expectedMessage: "the clock is not throttled; the clock is pinned",
		},
		"throttled": {
			clocks:          throttle.Status{Episode: episode},
			expectedStatus:  metav1.ConditionFalse,
			expectedMessage: "the GPU clock is throttled under load by the power limit: 510 of 918 MHz, at 20 W",
		},
		"unknown and not lockable": {
			clocks:          throttle.Status{Err: errors.New("timeout")},
			lock:            clocklock.Status{IsLocked: true, Err: errors.New("permission denied")},
			expectedStatus:  metav1.ConditionUnknown,
			expectedMessage: "the clock is unknown: timeout; pinning the clock failed: permission denied",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			condition := buildClockStableCondition(testCase.clocks, testCase.lock)
			RequireNoError(t,
				CheckValue("the status", condition.Status, testCase.expectedStatus),
				CheckValue("the message", condition.Message, testCase.expectedMessage),
			)
		})
	}
}

func TestConditionMessageIsTruncated(t *testing.T) {
	condition := buildMeasuredCondition(errors.New(strings.Repeat("x", 1000)))
	RequireNoError(t, CheckValue("the length of the message", len(condition.Message), 600))
}
