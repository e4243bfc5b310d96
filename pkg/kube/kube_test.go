package kube_test

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/kube"
)

func TestIndexByNodeName(t *testing.T) {
	testCases := map[string]struct {
		object   client.Object
		expected []string
	}{
		"card":        {object: &v1alpha1.GPUCard{Spec: v1alpha1.GPUCardSpec{NodeName: "a"}}, expected: []string{"a"}},
		"bound pod":   {object: &corev1.Pod{Spec: corev1.PodSpec{NodeName: "b"}}, expected: []string{"b"}},
		"pending pod": {object: &corev1.Pod{}},
		"other kind":  {object: &corev1.Node{Name: "c"}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(testCase.expected, kube.IndexByNodeName(testCase.object)); diff != "" {
				t.Errorf("unexpected index values (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestTrimObject(t *testing.T) {
	taints := []corev1.Taint{{Key: v1alpha1.TaintDedicated}}
	testCases := map[string]struct {
		object   client.Object
		expected client.Object
	}{
		"pod keeps its identity, node, phase and grant": {
			object: &corev1.Pod{
				Name:        "pod",
				Labels:      map[string]string{"app": "web"},
				Annotations: map[string]string{v1alpha1.AnnotationGrant: "{}", "other": "value"},
				Spec:        corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "main"}}},
				Status:      corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "10.0.0.1"},
			},
			expected: &corev1.Pod{
				Name:        "pod",
				Annotations: map[string]string{v1alpha1.AnnotationGrant: "{}"},
				Spec:        corev1.PodSpec{NodeName: "node"},
				Status:      corev1.PodStatus{Phase: corev1.PodRunning},
			},
		},
		"node keeps its identity and taints": {
			object:   &corev1.Node{Name: "node", Spec: corev1.NodeSpec{Taints: taints, PodCIDR: "10.0.0.0/24"}},
			expected: &corev1.Node{Name: "node", Spec: corev1.NodeSpec{Taints: taints}},
		},
		"other kind is unchanged": {
			object:   &corev1.ConfigMap{Data: map[string]string{"key": "value"}},
			expected: &corev1.ConfigMap{Data: map[string]string{"key": "value"}},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual, err := kube.TrimObject(testCase.object)
			if err != nil {
				t.Fatalf("TrimObject() failed: %v", err)
			}
			if diff := cmp.Diff(testCase.expected, actual); diff != "" {
				t.Errorf("unexpected object (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestCardWriterSendsOnlyTheFieldsThatAreSet(t *testing.T) {
	var actual []byte
	recordPatch := func(_ context.Context, _ client.Client, _ string, object client.Object, patch client.Patch,
		_ ...client.SubResourcePatchOption,
	) error {
		var err error
		actual, err = patch.Data(object)
		return err
	}
	writer := kube.CardWriter{
		Client:       fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{SubResourcePatch: recordPatch}).Build(),
		FieldManager: "test",
	}

	status := v1alpha1.GPUCardStatus{Power: &v1alpha1.Power{IdleWatts: 7}}
	if err := writer.ApplyStatus(t.Context(), "card", status); err != nil {
		t.Fatalf("ApplyStatus() failed: %v", err)
	}

	const expected = `{"kind":"GPUCard","apiVersion":"berth.sh/v1alpha1","metadata":{"name":"card"},` +
		`"status":{"power":{"idleWatts":7}}}`
	if diff := cmp.Diff(expected, string(actual)); diff != "" {
		t.Errorf("unexpected patch (-expected +actual):\n%s", diff)
	}
}
