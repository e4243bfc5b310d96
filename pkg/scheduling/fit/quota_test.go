package fit_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestQuotaBoundsGrants(t *testing.T) {
	scopedQuota := newResourceQuota(map[string]string{"vram": "8Mi"})
	scopedQuota.Spec.ScopeSelector = &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{
		{ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn, Values: []string{"high"}},
	}}
	inHighClass := func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "high" }
	inOtherNamespace := func(pod *corev1.Pod) { pod.Namespace = "other" }

	testCases := map[string]struct {
		cards   string
		limits  string
		quota   *corev1.ResourceQuota
		options []fixture.PodOption
		// expectedCount is the number of identical pods that fit, and expectedReason is why the next one does not.
		expectedCount  int
		expectedReason fit.Reason
	}{
		"rounding up to a MIG profile counts": {
			cards:          migH100,
			limits:         "vram=1Mi",
			quota:          newResourceQuota(map[string]string{"vram": "20Gi"}),
			expectedCount:  2,
			expectedReason: fit.QuotaExceeded,
		},
		"shared card beside a MIG card": {
			cards:          migH100 + ", arc-b580",
			limits:         "vram=1Mi",
			quota:          newResourceQuota(map[string]string{"vram": "8Mi"}),
			expectedCount:  8,
			expectedReason: fit.QuotaExceeded,
		},
		"burstable container counts its limit": {
			cards:          "arc-b580",
			limits:         "vram=11Gi vram-min=1Gi",
			quota:          newResourceQuota(map[string]string{"vram": "30Gi"}),
			expectedCount:  2,
			expectedReason: fit.QuotaExceeded,
		},
		"whole cards count as VRAM": {
			cards:          "{model: h100-80gb, count: 4}",
			limits:         "gpu=1",
			quota:          newResourceQuota(map[string]string{"vram": "160Gi"}),
			expectedCount:  2,
			expectedReason: fit.QuotaExceeded,
		},
		"several cards of one container": {
			cards:          "{model: h100-80gb, count: 4}",
			limits:         "gpu=3",
			quota:          newResourceQuota(map[string]string{"vram": "160Gi"}),
			expectedCount:  0,
			expectedReason: fit.CardAlreadyUsed,
		},
		"MIG instances count as VRAM": {
			cards:          migH100,
			limits:         "mig-1g.10gb=1",
			quota:          newResourceQuota(map[string]string{"vram": "30Gi"}),
			expectedCount:  3,
			expectedReason: fit.QuotaExceeded,
		},
		"whole cards with a quota of their own": {
			cards:          "{model: h100-80gb, count: 2}",
			limits:         "gpu=1",
			quota:          newResourceQuota(map[string]string{"vram": "8Mi", "gpu": "2"}),
			expectedCount:  2,
			expectedReason: fit.ExclusivelyAllocated,
		},
		"MIG profile with a quota of its own": {
			cards:          migH100,
			limits:         "mig-3g.40gb=1",
			quota:          newResourceQuota(map[string]string{"vram": "8Mi", "mig-3g.40gb": "2"}),
			expectedCount:  2,
			expectedReason: fit.SlicesOccupied,
		},
		"rounding up to a profile with a quota of its own": {
			cards:          migH100,
			limits:         "vram=1Mi",
			quota:          newResourceQuota(map[string]string{"vram": "8Mi", "mig-1g.10gb": "7"}),
			expectedCount:  0,
			expectedReason: fit.QuotaExceeded,
		},
		"init container reuses VRAM": {
			cards:          migH100,
			limits:         "vram=1Mi",
			quota:          newResourceQuota(map[string]string{"vram": "10Gi"}),
			options:        []fixture.PodOption{fixture.WithInitContainer("init", "vram=1Mi")},
			expectedCount:  1,
			expectedReason: fit.QuotaExceeded,
		},
		"pod within the scope": {
			cards:          "arc-b580",
			limits:         "gpu=1",
			quota:          scopedQuota,
			options:        []fixture.PodOption{inHighClass},
			expectedCount:  0,
			expectedReason: fit.QuotaExceeded,
		},
		"pod outside the scope": {
			cards:          "arc-b580",
			limits:         "gpu=1",
			quota:          scopedQuota,
			expectedCount:  1,
			expectedReason: fit.ExclusivelyAllocated,
		},
		"pod in another namespace": {
			cards:          "arc-b580",
			limits:         "gpu=1",
			quota:          newResourceQuota(map[string]string{"vram": "8Mi"}),
			options:        []fixture.PodOption{inOtherNamespace},
			expectedCount:  1,
			expectedReason: fit.ExclusivelyAllocated,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newSingleNodeCluster(t, testCase.cards)
			cluster.SetResourceQuota(testCase.quota)
			count, reason := bindUntilRejected(t, cluster, "pod-", testCase.limits, testCase.options...)
			fixture.RequireNoError(t,
				fixture.CheckValue("pod count", count, testCase.expectedCount),
				fixture.CheckValue("reason", reason, testCase.expectedReason),
			)
		})
	}
}

func TestQuotaCountsEarlierTenantsUntilTheyExit(t *testing.T) {
	cluster := newSingleNodeCluster(t, migH100)
	count, _ := bindUntilRejected(t, cluster, "early-", "mig-3g.40gb=1")
	fixture.RequireNoError(t, fixture.CheckValue("pod count without a quota", count, 2))

	cluster.SetResourceQuota(newResourceQuota(map[string]string{"vram": "50Gi"}))
	cluster.RemovePod("early-0")
	count, _ = bindUntilRejected(t, cluster, "late-", "vram=1Gi")
	fixture.RequireNoError(t, fixture.CheckValue("pod count beside one earlier tenant", count, 1))
}

func TestQuotaExemptsOnlyPodsThatKueueAdmitted(t *testing.T) {
	cluster := newSingleNodeCluster(t, "{model: h100-80gb, count: 8}")
	cluster.SetResourceQuota(newResourceQuota(map[string]string{"vram": "80Gi"}))
	template := &fixture.NewPod("", "gpu=1").Spec
	cluster.SetAdmission("default", "job", quota.Admission{quota.NewPodSetKey("job/main", template): 3})

	count, _ := bindUntilRejected(t, cluster, "larger-", "gpu=2", inKueueWorkload("job"))
	fixture.RequireNoError(t, fixture.CheckValue("count of pods with other limits than the template", count, 0))
	count, _ = bindUntilRejected(t, cluster, "member-", "gpu=1", inKueueWorkload("job"))
	fixture.RequireNoError(t, fixture.CheckValue("count of 3 admitted pods and 1 within the quota", count, 4))

	cluster.RemovePod("member-3")
	cluster.SetAdmission("default", "job", nil)
	count, _ = bindUntilRejected(t, cluster, "service-", "vram=1Gi")
	fixture.RequireNoError(t, fixture.CheckValue("count beside orphaned pods", count, 0))

	cluster.SetAdmission("default", "next", quota.Admission{quota.NewPodSetKey("next/main", template): 1})
	count, _ = bindUntilRejected(t, cluster, "next-", "gpu=1", inKueueWorkload("next"))
	fixture.RequireNoError(t, fixture.CheckValue("count of admitted pods while orphaned pods exceed the quota", count, 0))
}

func TestSeveralCardsAreNeverMIGInstances(t *testing.T) {
	testCases := map[string]struct {
		limits        string
		expectedCount int
	}{
		"budget split over two cards": {limits: "vram=70Gi cards=2", expectedCount: 0},
		"two whole cards":             {limits: "gpu=2", expectedCount: 0},
		"one whole card":              {limits: "gpu=1", expectedCount: 2},
		"two explicit instances":      {limits: "mig-7g.80gb=2", expectedCount: 1},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			count, reason := bindUntilRejected(t, newSingleNodeCluster(t, migH100+", "+migH100), "pod-", testCase.limits)
			fixture.RequireNoError(t,
				fixture.CheckValue("pod count", count, testCase.expectedCount),
				fixture.CheckValue("reason is NoPeerAccess", reason == fit.NoPeerAccess, testCase.expectedCount == 0),
			)
		})
	}
}

// newResourceQuota returns a quota in the default namespace. The keys of hard omit the prefix "requests.berth.sh/".
func newResourceQuota(hard map[string]string) *corev1.ResourceQuota {
	resourceQuota := &corev1.ResourceQuota{Namespace: "default", Name: "team"}
	resourceQuota.Spec.Hard = corev1.ResourceList{}
	for name, quantity := range hard {
		resourceQuota.Spec.Hard[corev1.ResourceName("requests.berth.sh/"+name)] = resource.MustParse(quantity)
	}
	return resourceQuota
}

func inKueueWorkload(name string) fixture.PodOption {
	return func(pod *corev1.Pod) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, state.AnnotationKueueWorkload, name)
		metav1.SetMetaDataLabel(&pod.ObjectMeta, state.LabelKueuePodSet, "main")
	}
}

// bindUntilRejected binds copies of a pod until one does not fit. It returns the number of bound pods, and the reason
// why the first card rejects the next.
func bindUntilRejected(
	t *testing.T, cluster *state.Cluster, namePrefix, limits string, options ...fixture.PodOption,
) (int, fit.Reason) {
	t.Helper()
	for count := 0; ; count++ {
		pod := fixture.NewPod(fmt.Sprint(namePrefix, count), limits, options...)
		podRequest := cluster.AdjustRequest(pod, parseRequest(t, pod))
		plan, fits := fit.FindPlan(cluster.Node(nodeName), podRequest)
		if !fits {
			return count, fit.DiagnoseNode(cluster.Node(nodeName), podRequest, nil)[0].Reason
		}
		record := plan.NewAllocation(pod, podRequest, nodeName, state.Bound).Record
		cluster.SetPod(fixture.BindPod(t, pod, nodeName, record))
	}
}
