package view_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/pkg/view/watchcache"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func newWatchingReader(t *testing.T, cluster *fakecluster.Cluster) *view.Reader {
	cache := watchcache.New()
	t.Cleanup(cache.Stop)
	return view.NewWatchingReader(cluster.Clients(), cache)
}

func TestWatchingReaderAgreesWithListingReader(t *testing.T) {
	cluster := fakecluster.New(t, twoNodeFleet)
	cluster.AddTenant(fixture.NewPod("first", "vram=8Gi"), firstCard, 8*size.Gi)
	cluster.AddTenant(fixture.NewPod("second", "vram=4Gi", moveToOtherNamespace), secondCard, 4*size.Gi)
	cluster.AddTenant(fixture.NewPod("finished", "vram=1Gi", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }), firstCard, size.Gi)
	watchingReader := newWatchingReader(t, cluster)

	for _, names := range [][]string{nil, {"arc-1"}, {firstCard}} {
		t.Run(fmt.Sprint(names), func(t *testing.T) {
			expected, err := view.NewReader(cluster.Clients()).ReadCards(t.Context(), view.CardQuery{Names: names})
			fixture.RequireNoError(t, err)
			actual, err := watchingReader.ReadCards(t.Context(), view.CardQuery{Names: names})
			fixture.RequireNoError(t, err)
			if diff := cmp.Diff(expected, actual, cmpopts.IgnoreFields(metav1.ObjectMeta{}, "ManagedFields")); diff != "" {
				t.Errorf("unexpected nodes (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestWatchingReaderReturnsNotFoundForMissingPod(t *testing.T) {
	reader := newWatchingReader(t, fakecluster.New(t, twoNodeFleet))

	_, err := reader.ExplainPod(t.Context(), "default", "missing", 1)

	if !apierrors.IsNotFound(err) {
		t.Errorf("the error is %v, expected NotFound", err)
	}
}
