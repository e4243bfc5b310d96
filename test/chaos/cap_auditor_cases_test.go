package chaos

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestCapAuditor(t *testing.T) {
	const cardName = elasticCardPrefix + "-0"
	newPod := func(name, limits string, podGrant grant.Grant) *corev1.Pod {
		podGrant.Card = cardName
		pod := NewBoundPod(t, name, "node", podGrant)
		pod.Spec.Containers = NewPod(name, limits).Spec.Containers
		return pod
	}
	fixedPod := newPod("fixed", "vram=8Gi", grant.Grant{Container: "main", VRAM: 8 * size.Gi})
	burstablePod := newPod("burstable", "vram=20Gi", grant.Grant{Container: "main", VRAM: size.Gi, BurstLimit: 20 * size.Gi})

	// Each case begins with caps of 8Gi for the fixed container and 15Gi for the burstable one.
	testCases := map[string]struct {
		act               func(auditor *capAuditor)
		expectedViolation string
	}{
		"loan of capacity that a shrink has released": {
			act: func(auditor *capAuditor) {
				auditor.addRequestedBudget("fixed", 4*gibibyte)
				auditor.OnCapChanged(cardName, "fixed", 4*gibibyte)
				auditor.OnCapChanged(cardName, "burstable", 19*gibibyte)
			},
		},
		"loan that reaches into the fixed budget": {
			act:               func(auditor *capAuditor) { auditor.OnCapChanged(cardName, "burstable", 17*gibibyte) },
			expectedViolation: "sum to",
		},
		"fixed cap that was never requested": {
			act:               func(auditor *capAuditor) { auditor.OnCapChanged(cardName, "fixed", 4*gibibyte) },
			expectedViolation: "got a cap",
		},
		"older budget that returns": {
			act: func(auditor *capAuditor) {
				auditor.addRequestedBudget("fixed", 4*gibibyte)
				auditor.OnCapChanged(cardName, "fixed", 4*gibibyte)
				auditor.OnCapChanged(cardName, "fixed", 8*gibibyte)
			},
			expectedViolation: "got a cap",
		},
		"burstable cap below the minimum": {
			act:               func(auditor *capAuditor) { auditor.OnCapChanged(cardName, "burstable", mebibyte) },
			expectedViolation: "got a cap",
		},
		"denied allocation within the fixed cap": {
			act:               func(auditor *capAuditor) { auditor.OnAllocationDenied(fixedPod, "main", 8*gibibyte) },
			expectedViolation: "was denied",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			auditor := newCapAuditor()
			auditor.addContainer(fixedPod, "main", "fixed")
			auditor.addContainer(burstablePod, "main", "burstable")
			auditor.OnCapChanged(cardName, "fixed", 8*gibibyte)
			auditor.OnCapChanged(cardName, "burstable", 15*gibibyte)

			testCase.act(auditor)

			_, violations := auditor.getCapResults()
			actual := strings.Join(violations, "\n")
			if (actual == "") != (testCase.expectedViolation == "") || !strings.Contains(actual, testCase.expectedViolation) {
				t.Errorf("the violations are %q, expected %q", actual, testCase.expectedViolation)
			}
		})
	}
}
