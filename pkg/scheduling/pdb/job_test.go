package pdb_test

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/scheduling/pdb"
)

func TestCanJobSurviveEvictionAppliesFirstMatchingRule(t *testing.T) {
	ignoreDisruption := newDisruptionRule("Ignore", corev1.ConditionTrue)
	failOnInitContainer := newExitCodeRule("FailJob", "NotIn", 0)
	failOnInitContainer.OnExitCodes.ContainerName = new("setup")

	testCases := map[string]struct {
		rules        []batchv1.PodFailurePolicyRule
		backoffLimit int32
		expected     bool
	}{
		"no rules, no retries": {
			backoffLimit: 0,
			expected:     false,
		},
		"no rules, one retry": {
			backoffLimit: 1,
			expected:     true,
		},
		"Ignore disruption": {
			rules:    []batchv1.PodFailurePolicyRule{ignoreDisruption},
			expected: true,
		},
		"Ignore DisruptionTarget=False": {
			rules:    []batchv1.PodFailurePolicyRule{newDisruptionRule("Ignore", corev1.ConditionFalse)},
			expected: false,
		},
		"FailJob on 143 before Ignore": {
			rules:        []batchv1.PodFailurePolicyRule{newExitCodeRule("FailJob", "In", 143), ignoreDisruption},
			backoffLimit: 6,
			expected:     false,
		},
		"FailJob on NotIn 0 before Ignore": {
			rules:        []batchv1.PodFailurePolicyRule{newExitCodeRule("FailJob", "NotIn", 0), ignoreDisruption},
			backoffLimit: 6,
			expected:     false,
		},
		"FailIndex on 137 before Ignore": {
			rules:        []batchv1.PodFailurePolicyRule{newExitCodeRule("FailIndex", "In", 137), ignoreDisruption},
			backoffLimit: 6,
			expected:     false,
		},
		"Count on 143 before Ignore": {
			rules:    []batchv1.PodFailurePolicyRule{newExitCodeRule("Count", "In", 143), ignoreDisruption},
			expected: false,
		},
		"FailJob on 42 before Ignore": {
			rules:    []batchv1.PodFailurePolicyRule{newExitCodeRule("FailJob", "In", 42), ignoreDisruption},
			expected: true,
		},
		"FailJob on an init container": {
			rules:    []batchv1.PodFailurePolicyRule{failOnInitContainer, ignoreDisruption},
			expected: true,
		},
		"FailJob on 143 after Ignore": {
			rules:    []batchv1.PodFailurePolicyRule{ignoreDisruption, newExitCodeRule("FailJob", "In", 143)},
			expected: true,
		},
		"FailJob on disruption, with retries": {
			rules:        []batchv1.PodFailurePolicyRule{newDisruptionRule("FailJob", corev1.ConditionTrue)},
			backoffLimit: 6,
			expected:     false,
		},
		"Ignore both signals": {
			rules:    []batchv1.PodFailurePolicyRule{newExitCodeRule("Ignore", "In", 137, 143)},
			expected: true,
		},
		"Ignore SIGTERM only": {
			rules:    []batchv1.PodFailurePolicyRule{newExitCodeRule("Ignore", "In", 143)},
			expected: false,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			job := &batchv1.Job{Status: batchv1.JobStatus{Active: 1}}
			job.Spec.BackoffLimit = &testCase.backoffLimit
			job.Spec.Template.Spec.Containers = []corev1.Container{{Name: "main"}}
			job.Spec.Template.Spec.InitContainers = []corev1.Container{{Name: "setup"}}
			if testCase.rules != nil {
				job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: testCase.rules}
			}
			if actual := pdb.CanJobSurviveEviction(job); actual != testCase.expected {
				t.Errorf("CanJobSurviveEviction returned %t, expected %t", actual, testCase.expected)
			}
		})
	}
}

func newExitCodeRule(
	action batchv1.PodFailurePolicyAction, operator batchv1.PodFailurePolicyOnExitCodesOperator, exitCodes ...int32,
) batchv1.PodFailurePolicyRule {
	return batchv1.PodFailurePolicyRule{
		Action:      action,
		OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: operator, Values: exitCodes},
	}
}

func newDisruptionRule(action batchv1.PodFailurePolicyAction, status corev1.ConditionStatus) batchv1.PodFailurePolicyRule {
	return batchv1.PodFailurePolicyRule{
		Action:          action,
		OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: status}},
	}
}
