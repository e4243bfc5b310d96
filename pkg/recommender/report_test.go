package recommender_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/recommender"
)

func TestFindUsageIgnoresStaleReports(t *testing.T) {
	testCases := map[string]struct {
		condition    metav1.Condition
		expectsUsage bool
	}{
		"ready card": {
			condition:    metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue},
			expectsUsage: true,
		},
		"agent is unavailable": {
			condition: metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonAgentSilent},
		},
		"card has a fault":  {condition: metav1.Condition{Type: v1alpha1.ConditionHealthy, Status: metav1.ConditionFalse}},
		"health is unknown": {condition: metav1.Condition{Type: v1alpha1.ConditionHealthy, Status: metav1.ConditionUnknown}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			status := &v1alpha1.GPUCardStatus{
				Conditions: []metav1.Condition{testCase.condition},
				Usage:      &v1alpha1.Usage{Containers: []v1alpha1.ContainerUsage{{PodUID: "llm", Container: "main"}}},
			}

			hasUsage := recommender.FindUsage(status, "llm", "main") != nil

			if hasUsage != testCase.expectsUsage {
				t.Errorf("FindUsage() returned usage: %t, expected %t", hasUsage, testCase.expectsUsage)
			}
		})
	}
}
