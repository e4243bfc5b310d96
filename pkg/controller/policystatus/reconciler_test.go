package policystatus

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/test/fixture"
)

func newModelSelector(operator metav1.LabelSelectorOperator, model string) *metav1.LabelSelector {
	requirement := metav1.LabelSelectorRequirement{Key: v1alpha1.LabelModel, Operator: operator, Values: []string{model}}
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{requirement}}
}

func newCard(model string, profileNames ...string) *v1alpha1.GPUCard {
	card := &v1alpha1.GPUCard{Name: model, Labels: map[string]string{v1alpha1.LabelModel: model}}
	card.Status.Hardware = &v1alpha1.Hardware{}
	for _, name := range profileNames {
		card.Status.Hardware.MIGProfiles = append(card.Status.Hardware.MIGProfiles, v1alpha1.MIGProfile{Name: name})
	}
	return card
}

func TestReconcile(t *testing.T) {
	testCases := map[string]struct {
		spec               v1alpha1.GPUPolicySpec
		expectedMatchCount int32
		expectedStatus     metav1.ConditionStatus
		expectedReason     string
	}{
		"no selector": {
			expectedMatchCount: 2,
			expectedStatus:     metav1.ConditionTrue,
			expectedReason:     v1alpha1.ReasonCardsMatched,
		},
		"profile of a matched card": {
			spec:               v1alpha1.GPUPolicySpec{Selector: newModelSelector("In", "a30"), MIGProfiles: []string{"1g.6gb"}},
			expectedMatchCount: 1,
			expectedStatus:     metav1.ConditionTrue,
			expectedReason:     v1alpha1.ReasonCardsMatched,
		},
		"profile of an unmatched card": {
			spec:               v1alpha1.GPUPolicySpec{Selector: newModelSelector("In", "l4"), MIGProfiles: []string{"1g.6gb"}},
			expectedMatchCount: 1,
			expectedStatus:     metav1.ConditionFalse,
			expectedReason:     v1alpha1.ReasonUnknownProfile,
		},
		"selector matches no card": {
			spec:           v1alpha1.GPUPolicySpec{Selector: newModelSelector("In", "h100")},
			expectedStatus: metav1.ConditionFalse,
			expectedReason: v1alpha1.ReasonNoCardsMatched,
		},
		"invalid selector": {
			spec:           v1alpha1.GPUPolicySpec{Selector: newModelSelector("Like", "a30")},
			expectedStatus: metav1.ConditionFalse,
			expectedReason: v1alpha1.ReasonInvalidSelector,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			gpuPolicy := &v1alpha1.GPUPolicy{Name: "policy", Generation: 3, Spec: testCase.spec}
			env := controllertest.NewEnvironment(t, gpuPolicy, newCard("a30", "1g.6gb"), newCard("l4"))
			reconciler := NewReconciler(env.Client, env.Clock)
			reconcileAndGet := func() *v1alpha1.GPUPolicy {
				_, err := reconciler.Reconcile(t.Context(), reconcile.Request{Name: gpuPolicy.Name})
				stored := &v1alpha1.GPUPolicy{}
				fixture.RequireNoError(t, err, env.Client.Get(t.Context(), client.ObjectKeyFromObject(gpuPolicy), stored))
				return stored
			}

			actual := reconcileAndGet()

			expected := v1alpha1.GPUPolicyStatus{
				MatchedCards: testCase.expectedMatchCount,
				Conditions: []metav1.Condition{{
					Type:               v1alpha1.ConditionApplied,
					Status:             testCase.expectedStatus,
					Reason:             testCase.expectedReason,
					ObservedGeneration: 3,
					LastTransitionTime: controllertest.NewTime(0),
				}},
			}
			controllertest.ExpectEqual(t, "status", expected, actual.Status, cmpopts.IgnoreFields(metav1.Condition{}, "Message"))

			env.Clock.Step(time.Minute)
			secondVersion := reconcileAndGet().ResourceVersion
			controllertest.ExpectEqual(t, "resourceVersion after a second reconcile", actual.ResourceVersion, secondVersion)
		})
	}
}

func TestHandleCardChangeBatchesRelevantChanges(t *testing.T) {
	batched := []time.Duration{batchPeriod}
	testCases := map[string]struct {
		oldCard, newCard *v1alpha1.GPUCard
		expectedDelays   []time.Duration
	}{
		"no change":           {oldCard: newCard("a30"), newCard: newCard("a30")},
		"card is created":     {newCard: newCard("a30"), expectedDelays: batched},
		"card is deleted":     {oldCard: newCard("a30"), expectedDelays: batched},
		"label changed":       {oldCard: newCard("a30"), newCard: newCard("l4"), expectedDelays: batched},
		"MIG mode is enabled": {oldCard: newCard("a30"), newCard: newCard("a30", "1g.6gb"), expectedDelays: batched},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			queue := &controllertest.RecordingQueue{}
			handleCardChange(testCase.oldCard, testCase.newCard, queue)
			controllertest.ExpectEqual(t, "delays", testCase.expectedDelays, queue.Delays)
		})
	}
}

func TestHandlePolicyChangeBatchesOnlyStatusWrites(t *testing.T) {
	queue := &controllertest.RecordingQueue{}
	handlePolicyChange(nil, &v1alpha1.GPUPolicy{Generation: 1}, queue)
	handlePolicyChange(&v1alpha1.GPUPolicy{Generation: 1}, &v1alpha1.GPUPolicy{Generation: 1}, queue)
	handlePolicyChange(&v1alpha1.GPUPolicy{Generation: 1}, &v1alpha1.GPUPolicy{Generation: 2}, queue)
	controllertest.ExpectEqual(t, "delays", []time.Duration{0, batchPeriod, 0}, queue.Delays)
}
