package deviceplugins

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestReconcilePublishesAdvertisedResources(t *testing.T) {
	allocatable := corev1.ResourceList{
		"cpu":                    resource.MustParse("8"),
		"gpu.intel.com/xe":       resource.MustParse("10"),
		"nvidia.com/mig-1g.10gb": resource.MustParse("7"),
		// A removed device plugin leaves its resource at 0.
		"nvidia.com/gpu": resource.MustParse("0"),
	}
	node := &corev1.Node{Name: "node", Status: corev1.NodeStatus{Allocatable: allocatable}}
	configMap := &corev1.ConfigMap{Namespace: "berth-system", Name: configMapName}
	fakeClient := fake.NewClientBuilder().WithObjects(node, configMap).Build()
	reconciler := NewReconciler(fakeClient, clocktesting.NewFakePassiveClock(time.Unix(1_800_000_000, 0)), "berth-system")
	requireResources := func(expected string) {
		t.Helper()
		_, err := reconciler.Reconcile(t.Context(), reconcile.Request{})
		RequireNoError(t, err, fakeClient.Get(t.Context(), client.ObjectKeyFromObject(configMap), configMap))
		actual, exists := configMap.Data[resourcesKey]
		RequireNoError(t, CheckValue("whether the key exists", exists, true), CheckEqual(actual, expected))
	}

	requireResources("gpu.intel.com/xe nvidia.com/mig-1g.10gb")
	RequireNoError(t, fakeClient.Delete(t.Context(), node))
	requireResources("")
}
