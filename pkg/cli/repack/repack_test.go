package repack_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/repack"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

const repackName = "repack-abcde"

// newFragmentedCluster returns two cards that each have a small tenant, of which only "batch" can be restarted.
// The pending pod "large" needs an empty card, and the pending pod "too-large" fits no card.
func newFragmentedCluster(t *testing.T) *fakecluster.Cluster {
	t.Helper()
	cluster := fakecluster.New(t, "nodes: [{name: arc, count: 2, cards: [arc-b580]}]")
	batch := fixture.NewPod("batch", "vram=4Gi", fixture.MarkPreemptible)
	batch.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "batch", UID: "owner", Controller: new(true)}}
	cluster.AddTenant(batch, "arc-0-0000-03-00-0", 4*size.Gi)
	cluster.AddTenant(fixture.NewPod("service", "vram=4Gi"), "arc-1-0000-03-00-0", 4*size.Gi)
	cluster.Add(fixture.NewPod("large", "vram=9Gi"), fixture.NewPod("too-large", "vram=20Gi"))
	return cluster
}

func TestRepackPrintsPlans(t *testing.T) {
	testCases := map[string]struct {
		args            []string
		namespace       string
		expectedPhrases []string
		expectedStderr  string
		expectedError   string
	}{
		"pod that fits after a restart": {
			args: []string{"pod/large"},
			expectedPhrases: []string{
				"Pod default/large would fit arc-0-0000-03-00-0 (9Gi) after these restarts:\n",
				"  pod default/batch, from arc-0-0000-03-00-0 (4Gi) to arc-1-0000-03-00-0 (4Gi)\n",
				"Nothing has been changed.",
			},
		},
		"pod that no restart helps": {
			args:            []string{"too-large"},
			expectedPhrases: []string{"Pod default/too-large: no repack."},
		},
		"reason code": {
			args:            []string{"too-large", "-o", "json"},
			expectedPhrases: []string{`"kind": "RepackReport"`, `"reasonCode": "NotFound"`},
		},
		"selector": {
			args:           []string{"-l", "app=absent"},
			expectedStderr: "No pods are waiting for a card in namespace default.\n",
		},
		"no pending pods": {
			args:           []string{"--apply"},
			namespace:      "other",
			expectedStderr: "No pods are waiting for a card in namespace other.\n",
		},
		"no pending pods in JSON": {
			args:            []string{"-o", "json"},
			namespace:       "other",
			expectedPhrases: []string{"[]\n"},
		},
		"nothing to apply": {
			args:          []string{"too-large", "--apply"},
			expectedError: "there is no plan to apply",
		},
		"--max-restarts out of range": {
			args:          []string{"--max-restarts=65"},
			expectedError: "--max-restarts must be from 1 to 64",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			f := clitest.NewFactory(newFragmentedCluster(t).Clients())
			f.ExplicitNamespace = testCase.namespace

			result := f.Execute(t, repack.NewCommand, testCase.args...)

			result.RequireError(t, testCase.expectedError)
			fixture.RequireNoError(t,
				fixture.CheckContains(result.Stdout, testCase.expectedPhrases...),
				fixture.CheckEqual(result.Stderr, testCase.expectedStderr))
		})
	}
}

// fakeScheduler serves one GPURepack. Each read takes 40 seconds, and returns the next of statuses.
type fakeScheduler struct {
	factory   *clitest.Factory
	statuses  []v1alpha1.GPURepackStatus
	created   *v1alpha1.GPURepack
	isDeleted bool
}

func (s *fakeScheduler) handleAction(action clienttesting.Action) (bool, runtime.Object, error) {
	switch action.GetVerb() {
	case "create":
		s.created = action.(clienttesting.CreateAction).GetObject().(*v1alpha1.GPURepack)
		return true, &v1alpha1.GPURepack{Name: repackName}, nil
	case "get":
		s.factory.FakeClock.Step(40 * time.Second)
		status := s.statuses[0]
		s.statuses = s.statuses[1:]
		return true, &v1alpha1.GPURepack{Name: repackName, Status: status}, nil
	case "delete":
		s.isDeleted = true
		return true, nil, nil
	default:
		return false, nil, nil
	}
}

func TestRepackApply(t *testing.T) {
	reserved := v1alpha1.GPURepackStatus{Phase: v1alpha1.RepackHeld, Message: "capacity is reserved"}
	testCases := map[string]struct {
		statuses        []v1alpha1.GPURepackStatus
		expectedStderr  string
		expectedError   string
		expectedDeleted bool
	}{
		"each phase is printed once": {
			statuses:       []v1alpha1.GPURepackStatus{{}, reserved, reserved, {Phase: v1alpha1.RepackDone, Message: "pod is bound"}},
			expectedStderr: "gpurepack/repack-abcde: capacity is reserved\ngpurepack/repack-abcde: pod is bound\n",
		},
		"failure message is sanitized": {
			statuses:      []v1alpha1.GPURepackStatus{{Phase: v1alpha1.RepackFailed, Message: "stale\nplan"}},
			expectedError: "gpurepack/repack-abcde failed: stale plan",
		},
		"scheduler does not respond": {
			statuses:        []v1alpha1.GPURepackStatus{{}, {}},
			expectedError:   "berth-scheduler did not process gpurepack/repack-abcde within 1m0s",
			expectedDeleted: true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := newFragmentedCluster(t)
				f := clitest.NewFactory(cluster.Clients())
				scheduler := &fakeScheduler{factory: f, statuses: testCase.statuses}
				cluster.Berth.PrependReactor("*", "gpurepacks", scheduler.handleAction)

				result := f.Execute(t, repack.NewCommand, "--apply")

				result.RequireError(t, testCase.expectedError)
				fixture.RequireNoError(t,
					fixture.CheckEqual(result.Stderr, testCase.expectedStderr),
					fixture.CheckValue("whether the GPURepack was deleted", scheduler.isDeleted, testCase.expectedDeleted))
				expectedSpec := v1alpha1.GPURepackSpec{
					Pod:      v1alpha1.PodReference{Namespace: "default", Name: "large", UID: "large"},
					NodeName: "arc-0",
					Restart:  []v1alpha1.PodReference{{Namespace: "default", Name: "batch", UID: "batch"}},
				}
				if diff := cmp.Diff(expectedSpec, scheduler.created.Spec); diff != "" {
					t.Errorf("unexpected spec (-expected +actual):\n%s", diff)
				}
			})
		})
	}
}

func TestRepackApplyWithDryRun(t *testing.T) {
	testCases := map[string]struct {
		expectedStderr string
		// expectedRequests has the verb and the dryRun parameter of each request for GPURepacks that is not a list.
		expectedRequests []string
	}{
		"client": {expectedStderr: "gpurepack for pod default/large created (dry run)\n"},
		"server": {expectedStderr: "gpurepack for pod default/large created (server dry run)\n", expectedRequests: []string{"create [All]"}},
	}
	for strategy, testCase := range testCases {
		t.Run(strategy, func(t *testing.T) {
			cluster := newFragmentedCluster(t)

			result := clitest.NewFactory(cluster.Clients()).Execute(t, repack.NewCommand, "--apply", "--dry-run="+strategy)

			fixture.RequireNoError(t, result.Err,
				fixture.CheckContains(result.Stdout, "Pod default/large would fit"),
				fixture.CheckEqual(result.Stderr, testCase.expectedStderr))
			var requests []string
			for _, action := range cluster.Berth.Actions() {
				if action.GetResource().Resource != "gpurepacks" || action.GetVerb() == "list" {
					continue
				}
				create, _ := action.(clienttesting.CreateActionImpl)
				requests = append(requests, fmt.Sprint(action.GetVerb(), " ", create.CreateOptions.DryRun))
			}
			if diff := cmp.Diff(testCase.expectedRequests, requests); diff != "" {
				t.Errorf("unexpected requests (-expected +actual):\n%s", diff)
			}
		})
	}
}
