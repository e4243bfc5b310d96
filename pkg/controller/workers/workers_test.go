package workers

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/controller/leasetracker"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	"github.com/berth-sh/berth/test/fixture"
)

func TestComputeReadyCondition(t *testing.T) {
	now := controllertest.NewTime(0).Time
	current := leasetracker.Observation{ExpiresAt: now.Add(time.Second)}
	unconfirmed := leasetracker.Observation{ExpiresAt: now.Add(time.Second), IsUnconfirmed: true}
	accepting := metav1.Condition{Type: v1alpha1.ConditionAccepting, Status: metav1.ConditionTrue}
	paused := metav1.Condition{Type: v1alpha1.ConditionAccepting, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonPaused}
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}
	testCases := map[string]struct {
		conditions []metav1.Condition
		lease      leasetracker.Observation
		expected   string
	}{
		"never connected":                {lease: current, expected: "False Unreported"},
		"accepting":                      {conditions: []metav1.Condition{accepting}, lease: current, expected: "True Accepting"},
		"paused":                         {conditions: []metav1.Condition{paused, ready}, lease: current, expected: "False Paused"},
		"paused, and no Lease":           {conditions: []metav1.Condition{paused}, expected: "False LeaseExpired"},
		"stale Lease keeps a worker":     {conditions: []metav1.Condition{accepting, ready}, lease: unconfirmed, expected: "True Accepting"},
		"stale Lease makes no one Ready": {conditions: []metav1.Condition{accepting}, lease: unconfirmed, expected: "False LeaseExpired"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			worker := &v1alpha1.GPUWorker{Status: v1alpha1.GPUWorkerStatus{Conditions: testCase.conditions}}
			condition := computeReadyCondition(worker, testCase.lease, now)
			controllertest.ExpectEqual(t, "Ready", testCase.expected, string(condition.Status)+" "+condition.Reason)
		})
	}
}

func TestOnlyWorkerJobsAndTheirAttemptsAreCachedAndEnqueued(t *testing.T) {
	workerJob := fixture.NewWorkerJob(fixture.NewPod("train", "vram=1Gi"))
	ordinaryJob := workerJob.DeepCopy()
	ordinaryJob.Spec.ManagedBy = nil
	testCases := map[string]struct {
		job          *batchv1.Job
		expectedKeys []string
	}{
		"worker Job":   {job: workerJob, expectedKeys: []string{"default/train"}},
		"attempt":      {job: workerjob.NewAttemptJob(workerJob, workerjob.Attempt{Number: 1}), expectedKeys: []string{"default/train"}},
		"ordinary Job": {job: ordinaryJob},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			object, err := TrimJob(testCase.job)
			fixture.RequireNoError(t, err)
			cached := object.(*batchv1.Job)
			var keys []string
			for _, request := range mapJobToWorkerJob(t.Context(), cached) {
				keys = append(keys, request.String())
			}
			controllertest.ExpectEqual(t, "enqueued keys", testCase.expectedKeys, keys)
			controllertest.ExpectEqual(t, "cached containers", len(testCase.expectedKeys), len(cached.Spec.Template.Spec.Containers))
		})
	}
}
