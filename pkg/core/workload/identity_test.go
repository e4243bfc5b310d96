package workload_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/core/workload"
)

// newOwnedPod returns a pod named "p" whose controller has this kind and name.
func newOwnedPod(ownerKind, ownerName string, podLabels map[string]string) *corev1.Pod {
	return &corev1.Pod{
		Namespace:       "default",
		Name:            "p",
		Labels:          podLabels,
		OwnerReferences: []metav1.OwnerReference{{Kind: ownerKind, Name: ownerName, Controller: new(true)}},
	}
}

func TestIdentity(t *testing.T) {
	testCases := map[string]struct {
		pod                    *corev1.Pod
		expectedKey            string
		expectedWorkingSetName string
	}{
		"Deployment": {
			pod:                    newOwnedPod("ReplicaSet", "llm-5d9c", map[string]string{"pod-template-hash": "5d9c"}),
			expectedKey:            "default/deployment/llm",
			expectedWorkingSetName: "deployment.llm.main",
		},
		"hash label with a prefix": {
			pod: newOwnedPod("ReplicaSet", "llm-5d9c", map[string]string{
				"rollouts-pod-template-hash": "5d9c",
			}),
			expectedKey:            "default/deployment/llm",
			expectedWorkingSetName: "deployment.llm.main",
		},
		"ReplicaSet without a hash": {
			pod:                    newOwnedPod("ReplicaSet", "llm-2", map[string]string{"shard": "2"}),
			expectedKey:            "default/replicaset/llm-2",
			expectedWorkingSetName: "replicaset.llm-2.main",
		},
		"CronJob": {
			pod:                    newOwnedPod("Job", "nightly-29985120", nil),
			expectedKey:            "default/cronjob/nightly",
			expectedWorkingSetName: "cronjob.nightly.main",
		},
		"Job named after a date": {
			pod:                    newOwnedPod("Job", "run-20270105", nil),
			expectedKey:            "default/job/run-20270105",
			expectedWorkingSetName: "job.run-20270105.main",
		},
		"numbered Job": {
			pod:                    newOwnedPod("Job", "train-7", nil),
			expectedKey:            "default/job/train-7",
			expectedWorkingSetName: "job.train-7.main",
		},
		"StatefulSet": {
			pod:                    newOwnedPod("StatefulSet", "db", nil),
			expectedKey:            "default/statefulset/db",
			expectedWorkingSetName: "statefulset.db.main",
		},
		"static pod": {
			pod:                    newOwnedPod("Node", "n", nil),
			expectedKey:            "default/pod/p",
			expectedWorkingSetName: "pod.p.main",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := workload.GetKey(testCase.pod); actual != testCase.expectedKey {
				t.Errorf("GetKey() = %q, expected %q", actual, testCase.expectedKey)
			}
			if actual := workload.GetWorkingSetName(testCase.pod, "main"); actual != testCase.expectedWorkingSetName {
				t.Errorf("GetWorkingSetName() = %q, expected %q", actual, testCase.expectedWorkingSetName)
			}
		})
	}
}

// A CronJob's suffix is in minutes since the Unix epoch. The pod is created on 2027-01-31, which includes minute 30023000.
func TestCronJobSuffixMustBeNearPodCreation(t *testing.T) {
	testCases := map[string]struct {
		jobName  string
		expected string
	}{
		"suffix is in the future": {jobName: "etl-31012027", expected: "job.etl-31012027.main"},
		"suffix is years ago":     {jobName: "etl-28012027", expected: "job.etl-28012027.main"},
		"suffix is the same day":  {jobName: "etl-30023000", expected: "cronjob.etl.main"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := newOwnedPod("Job", testCase.jobName, nil)
			pod.CreationTimestamp = metav1.Date(2027, time.January, 31, 12, 0, 0, 0, time.UTC)
			if actual := workload.GetWorkingSetName(pod, "main"); actual != testCase.expected {
				t.Errorf("GetWorkingSetName() = %q, expected %q", actual, testCase.expected)
			}
		})
	}
}

func TestGetManifestKey(t *testing.T) {
	testCases := map[string]struct {
		labels   map[string]string
		expected string
	}{
		"no labels": {expected: "default/job/train"},
		"JobSet": {
			labels: map[string]string{
				"jobset.sigs.k8s.io/jobset-name":        "pretrain",
				"jobset.sigs.k8s.io/replicatedjob-name": "workers",
			},
			expected: "default/jobset/pretrain/workers",
		},
		"KServe predictor": {
			labels:   map[string]string{"serving.kserve.io/inferenceservice": "llm", "component": "predictor"},
			expected: "default/inferenceservice/llm",
		},
		"KServe transformer": {
			labels:   map[string]string{"serving.kserve.io/inferenceservice": "llm", "component": "transformer"},
			expected: "default/job/train",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := newOwnedPod("Job", "train", testCase.labels)
			if actual := workload.GetManifestKey(pod); actual != testCase.expected {
				t.Errorf("GetManifestKey() = %q, expected %q", actual, testCase.expected)
			}
		})
	}
}

func TestGetRollout(t *testing.T) {
	testCases := map[string]struct {
		pod      *corev1.Pod
		expected workload.Rollout
	}{
		"Deployment": {
			pod:      newOwnedPod("ReplicaSet", "llm-5d9c", map[string]string{"pod-template-hash": "5d9c"}),
			expected: workload.Rollout{Kind: workload.RolloutDeployment, Name: "llm", Revision: "5d9c"},
		},
		"DaemonSet": {
			pod:      newOwnedPod("DaemonSet", "camera", map[string]string{"controller-revision-hash": "7f"}),
			expected: workload.Rollout{Kind: workload.RolloutDaemonSet, Name: "camera", Revision: "7f"},
		},
		"ReplicaSet without a hash": {pod: newOwnedPod("ReplicaSet", "llm", nil)},
		"StatefulSet":               {pod: newOwnedPod("StatefulSet", "db", nil)},
		"bare pod":                  {pod: &corev1.Pod{}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(testCase.expected, workload.GetRollout(testCase.pod)); diff != "" {
				t.Errorf("unexpected rollout (-expected +actual):\n%s", diff)
			}
		})
	}
}
