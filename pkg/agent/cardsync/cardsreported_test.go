package cardsync

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent"
	"github.com/berth-sh/berth/pkg/agent/accesspolicy"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/kube"
	. "github.com/berth-sh/berth/test/fixture"
)

// reportingAgent returns fixed reports, and supports only the calls of a reconcile.
type reportingAgent struct {
	NodeAgent
	reports map[string]agent.CardReport
}

func (reportingAgent) SetSettings(map[string]model.Settings)    {}
func (reportingAgent) UpdateAccessPolicy(accesspolicy.Decision) {}
func (reportingAgent) LastSettings(string) model.Settings       { return model.Settings{} }
func (reportingAgent) DrainEvents() []model.PodEvent            { return nil }

func (a reportingAgent) BuildReports(...string) map[string]agent.CardReport {
	return a.reports
}

func TestReconcileNodeCallsOnCardsReportedOnlyWithCards(t *testing.T) {
	testCases := map[string]struct {
		reports     map[string]agent.CardReport
		expectsCall bool
	}{
		"no card":  {},
		"one card": {reports: map[string]agent.CardReport{"card": {}}, expectsCall: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			isCalled := false
			reconciler := &Reconciler{
				client: fake.NewClientBuilder().
					WithScheme(kube.NewScheme()).
					WithObjects(&corev1.Node{Name: "node"}).
					WithIndex(&v1alpha1.GPUCard{}, v1alpha1.FieldNodeName, kube.IndexByNodeName).
					Build(),
				writer:          kube.CardWriter{Client: &recordingClient{}},
				agents:          &agentSet{entries: map[string]agentEntry{"node": {agent: reportingAgent{reports: testCase.reports}}}},
				onCardsReported: func(*corev1.Node) { isCalled = true },
			}

			RequireNoError(t, reconciler.reconcileNode(t.Context(), "node"), CheckValue("the call", isCalled, testCase.expectsCall))
		})
	}
}
