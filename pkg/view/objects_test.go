package view_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func TestReadSchedulingObjectsFollowsContinueTokens(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	pagesByToken := map[string]*corev1.PodList{
		"":     {Continue: "next", Items: []corev1.Pod{*fixture.NewPod("first", "")}},
		"next": {Items: []corev1.Pod{*fixture.NewPod("second", "")}},
	}
	cluster.Kubernetes.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return true, pagesByToken[action.(clienttesting.ListActionImpl).ListOptions.Continue], nil
	})

	objects, err := view.NewReader(cluster.Clients()).ReadSchedulingObjects(t.Context())

	fixture.RequireNoError(t, err)
	var actualNames []string
	for _, pod := range objects.Pods {
		actualNames = append(actualNames, pod.Name)
	}
	if diff := cmp.Diff([]string{"first", "second"}, actualNames); diff != "" {
		t.Errorf("unexpected pods (-expected +actual):\n%s", diff)
	}
}

func TestReadSchedulingObjectsReportsMissingCRD(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	cluster.Berth.PrependReactor("list", "gpucards", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewNotFound(action.GetResource().GroupResource(), "")
	})

	_, err := view.NewReader(cluster.Clients()).ReadSchedulingObjects(t.Context())

	requireError(t, err, "listing gpucards: the CRD is not installed in this cluster")
}

func TestReadSchedulingObjectsListsWorkloadsOnlyIfKueueIsInstalled(t *testing.T) {
	for isInstalled, expectedCount := range map[bool]int{false: 0, true: 1} {
		t.Run(fmt.Sprint("installed=", isInstalled), func(t *testing.T) {
			cluster := fakecluster.New(t, twoNodeFleet)
			fixture.RequireNoError(t, cluster.Kueue.Tracker().Add(&kueue.Workload{Namespace: "default", Name: "job"}))
			if isInstalled {
				cluster.Kubernetes.Resources = append(cluster.Kubernetes.Resources, &metav1.APIResourceList{
					GroupVersion: kueue.SchemeGroupVersion.String(),
					APIResources: []metav1.APIResource{{Kind: "Workload"}},
				})
			}

			objects, err := view.NewReader(cluster.Clients()).ReadSchedulingObjects(t.Context())

			fixture.RequireNoError(t, err, fixture.CheckValue("the number of Workloads", len(objects.Workloads), expectedCount))
		})
	}
}
