package scaleup

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	"github.com/berth-sh/berth/test/fixture"
)

// relatedPoolRecorder records the message of each event with the name and resourceVersion of its related pool.
type relatedPoolRecorder struct {
	events []string
}

func (r *relatedPoolRecorder) Eventf(_, related runtime.Object, _, _, _, format string, args ...any) {
	pool := related.(*v1alpha1.GPUNodePool)
	r.events = append(r.events, pool.Name+"@"+pool.ResourceVersion+": "+fmt.Sprintf(format, args...))
}

func TestReportResultsRecordsChangedMessageAsSeparateEvent(t *testing.T) {
	recorder := &relatedPoolRecorder{}
	reporter := demandReporter{recorder: recorder}
	editedPool := &v1alpha1.GPUNodePool{Name: "edited", ResourceVersion: "10"}
	requestsByPool := map[string]*poolRequests{
		"edited": {pool: &nodeplan.Pool{Object: editedPool}},
		"other":  {pool: &nodeplan.Pool{Object: &v1alpha1.GPUNodePool{Name: "other", ResourceVersion: "9"}}},
	}
	results := []nodeplan.Result{{Pods: []*corev1.Pod{fixture.NewPod("p", "vram=1Gi")}, Outcome: nodeplan.FitsNoPool, Reason: "No RAM."}}

	reporter.reportResults(results, requestsByPool)
	reporter.reportResults(results, requestsByPool)
	editedPool.ResourceVersion = "11"
	results[0].Reason = "No CPU."
	reporter.reportResults(results, requestsByPool)

	expected := []string{"edited@10: No new node would help. No RAM.", "edited@11: No new node would help. No CPU."}
	if diff := cmp.Diff(expected, recorder.events); diff != "" {
		t.Errorf("unexpected events (-expected +actual):\n%s", diff)
	}
}
