package cardsync

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/policy"
	"github.com/berth-sh/berth/pkg/kube"
	. "github.com/berth-sh/berth/test/fixture"
)

// recordingClient records the kind of each write, and supports no other call.
type recordingClient struct {
	client.Client
	writes      []string
	createdCard *v1alpha1.GPUCard
}

func (c *recordingClient) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	c.writes = append(c.writes, "create")
	c.createdCard = object.(*v1alpha1.GPUCard)
	return nil
}

func (c *recordingClient) Patch(context.Context, client.Object, client.Patch, ...client.PatchOption) error {
	c.writes = append(c.writes, "apply")
	return nil
}

func (c *recordingClient) Status() client.SubResourceWriter {
	return recordingStatusWriter{parent: c}
}

type recordingStatusWriter struct {
	client.SubResourceWriter
	parent *recordingClient
}

func (w recordingStatusWriter) Patch(context.Context, client.Object, client.Patch, ...client.SubResourcePatchOption) error {
	w.parent.writes = append(w.parent.writes, "apply status")
	return nil
}

// newUnchangedUpdate returns an update for a card that is already published as reported.
func newUnchangedUpdate() cardUpdate {
	node := &corev1.Node{Name: "node", UID: "node-uid"}
	healthy := metav1.Condition{Type: v1alpha1.ConditionHealthy, Status: metav1.ConditionTrue}
	reported := v1alpha1.GPUCardStatus{
		Hardware:   &v1alpha1.Hardware{ID: "old", Address: "address", Vendor: v1alpha1.VendorIntel, Model: "b580"},
		Conditions: []metav1.Condition{healthy},
	}
	current := &v1alpha1.GPUCard{
		Name:            "card",
		UID:             "card-uid",
		Labels:          objectname.BuildCardLabels(node.Name, reported.Hardware),
		OwnerReferences: kube.NewNodeOwnerReferences(node),
		Status:          *reported.DeepCopy(),
	}
	current.Status.Conditions[0].LastTransitionTime = metav1.Unix(1, 0)
	// The controller owns this condition.
	current.Status.Conditions = append(current.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionReady})
	return cardUpdate{node: node, cardName: current.Name, current: current, reported: reported}
}

func TestPublishCard(t *testing.T) {
	testCases := map[string]struct {
		change         func(update *cardUpdate)
		expectedWrites []string
		expectedEvents []string
	}{
		"no change": {
			change: func(*cardUpdate) {},
		},
		"card that stops responding keeps its hardware": {
			change: func(update *cardUpdate) { update.reported.Hardware = nil },
		},
		"equal usage is measured again": {
			change: func(update *cardUpdate) {
				update.current.Status.Usage = &v1alpha1.Usage{ObservedAt: metav1.Unix(1, 0), Watts: 30}
				update.reported.Usage = &v1alpha1.Usage{ObservedAt: metav1.Unix(2, 0), Watts: 30}
			},
		},
		"usage changes": {
			change: func(update *cardUpdate) {
				update.current.Status.Usage = &v1alpha1.Usage{ObservedAt: metav1.Unix(1, 0), Watts: 30}
				update.reported.Usage = &v1alpha1.Usage{ObservedAt: metav1.Unix(2, 0), Watts: 90}
			},
			expectedWrites: []string{"apply status"},
		},
		"condition changes": {
			change:         func(update *cardUpdate) { update.reported.Conditions[0].Status = metav1.ConditionFalse },
			expectedWrites: []string{"apply status"},
		},
		"Node is registered again": {
			change:         func(update *cardUpdate) { update.node.UID = "new-uid" },
			expectedWrites: []string{"apply"},
		},
		"spec.vram adds the memory label": {
			change:         func(update *cardUpdate) { update.current.Spec.VRAM = new(resource.MustParse("16Gi")) },
			expectedWrites: []string{"apply"},
		},
		"new card": {
			change:         func(update *cardUpdate) { update.current = nil },
			expectedWrites: []string{"apply", "apply status"},
		},
		"deleted card with settings": {
			change: func(update *cardUpdate) {
				update.current = nil
				update.lastSettings.Unschedulable = true
			},
			expectedWrites: []string{"create", "apply", "apply status"},
		},
		"device is replaced": {
			change:         func(update *cardUpdate) { update.reported.Hardware.ID = "new" },
			expectedWrites: []string{"apply status"},
			expectedEvents: []string{"Warning Replaced The device at address was b580 (old), and is now b580 (new)"},
		},
		"fault and recovery between two updates": {
			change: func(update *cardUpdate) {
				update.reported.Recovery = &v1alpha1.Recovery{Phase: v1alpha1.RecoveryRecovered, Fault: "wedged"}
			},
			expectedWrites: []string{"apply status"},
			expectedEvents: []string{
				"Warning DeviceFault The card is faulty: wedged",
				"Normal Recovered The card is back in service",
			},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			apiClient := &recordingClient{}
			recorder := events.NewFakeRecorder(10)
			reconciler := &Reconciler{client: apiClient, writer: kube.CardWriter{Client: apiClient}, events: recorder}
			update := newUnchangedUpdate()
			testCase.change(&update)

			RequireNoError(t, reconciler.publishCard(t.Context(), update))

			close(recorder.Events)
			var actualEvents []string
			for event := range recorder.Events {
				actualEvents = append(actualEvents, event)
			}
			agenttest.RequireEqual(t, "writes", apiClient.writes, testCase.expectedWrites)
			agenttest.RequireEqual(t, "events", actualEvents, testCase.expectedEvents)
		})
	}
}

func TestRestoreCardKeepsCordonAndCustomLabels(t *testing.T) {
	apiClient := &recordingClient{}
	desired := &v1alpha1.GPUCard{Name: "card", Labels: map[string]string{v1alpha1.LabelVendor: "intel"}}
	lastSettings := model.Settings{
		Unschedulable: true,
		Labels: map[string]string{
			"team":                          "vision",
			v1alpha1.LabelVendor:            "nvidia",
			v1alpha1.LabelUnifiedMemory:     "true",
			v1alpha1.LabelComputeCapability: "87",
			v1alpha1.LabelVRAMGiB:           "8",
		},
	}

	_, err := (&Reconciler{client: apiClient}).restoreCard(t.Context(), desired, lastSettings)

	RequireNoError(t, err, CheckValue("spec.unschedulable", apiClient.createdCard.Spec.Unschedulable, true))
	agenttest.RequireEqual(t, "labels", apiClient.createdCard.Labels, map[string]string{"team": "vision", v1alpha1.LabelVendor: "intel"})
}

func TestComputeSettingsAppliesManualRecoveryToUnidentifiedCard(t *testing.T) {
	manualForNVIDIA := v1alpha1.GPUPolicy{Name: "manual"}
	manualForNVIDIA.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.LabelVendor: "nvidia"}}
	manualForNVIDIA.Spec.Recovery = v1alpha1.RecoveryManual
	policies := policy.NewSet([]v1alpha1.GPUPolicy{manualForNVIDIA})
	testCases := map[string]struct {
		vendorLabel    string
		expectedManual bool
	}{
		"selected vendor": {vendorLabel: "nvidia", expectedManual: true},
		"other vendor":    {vendorLabel: "intel"},
		"unknown vendor":  {expectedManual: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			card := &v1alpha1.GPUCard{Labels: map[string]string{v1alpha1.LabelVendor: testCase.vendorLabel}}
			RequireNoError(t, CheckValue("ManualRecovery", computeSettings(card, policies).ManualRecovery, testCase.expectedManual))
		})
	}
}

func TestIsPodTerminated(t *testing.T) {
	tenant := model.NewTenant(agenttest.NewContainer("tenant").Pod, 0)
	testCases := map[string]struct {
		change   func(pod *corev1.Pod)
		expected bool
	}{
		"running": {
			change: func(*corev1.Pod) {},
		},
		"deleted": {
			change:   func(pod *corev1.Pod) { pod.Name = "other" },
			expected: true,
		},
		"replaced": {
			change:   func(pod *corev1.Pod) { pod.UID = "other" },
			expected: true,
		},
		"terminating": {
			change:   func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{Time: time.Unix(1, 0)} },
			expected: true,
		},
		"succeeded": {
			change:   func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded },
			expected: true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Namespace: "default", Name: "tenant", UID: "tenant"}
			testCase.change(pod)
			pods := toolscache.NewStore(toolscache.MetaNamespaceKeyFunc)
			RequireNoError(t, pods.Add(pod))

			RequireNoError(t, CheckValue("the result", isPodTerminated(pods, tenant), testCase.expected))
		})
	}
}
