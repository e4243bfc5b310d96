package quota_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func newQuotaSpec(key corev1.ResourceName, hard string) corev1.ResourceQuotaSpec {
	return corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{key: resource.MustParse(hard)}}
}

func TestComputeLimit(t *testing.T) {
	podSet := quota.PodSetKey{Name: "job/main"}
	tenGiQuota := newQuotaSpec("requests.berth.sh/vram", "10Gi")
	wholeCardQuota := newQuotaSpec("requests.berth.sh/gpu", "1")

	// In every case, the namespace has one pod with a budget of 2Gi and a whole card of 4Gi.
	testCases := map[string]struct {
		quotas   map[string]corev1.ResourceQuotaSpec
		class    quota.Class
		expected *quota.Limit
	}{
		"no quota on VRAM": {
			quotas: map[string]corev1.ResourceQuotaSpec{"cards": wholeCardQuota},
		},
		"whole cards count as VRAM": {
			quotas:   map[string]corev1.ResourceQuotaSpec{"vram": tenGiQuota},
			expected: &quota.Limit{QuotaName: "vram", Hard: 10 * size.Gi, Free: 4 * size.Gi},
		},
		"whole cards with their own quota are exempt": {
			quotas: map[string]corev1.ResourceQuotaSpec{"vram": tenGiQuota, "cards": wholeCardQuota},
			expected: &quota.Limit{
				QuotaName: "vram",
				Hard:      10 * size.Gi,
				Free:      8 * size.Gi,
				Exempt:    []corev1.ResourceName{"berth.sh/gpu"},
			},
		},
		"strictest quota applies": {
			quotas: map[string]corev1.ResourceQuotaSpec{
				"large": tenGiQuota,
				"small": newQuotaSpec("requests.berth.sh/vram", "7Gi"),
			},
			expected: &quota.Limit{QuotaName: "small", Hard: 7 * size.Gi, Free: size.Gi},
		},
		"pod admitted by Kueue is exempt": {
			quotas: map[string]corev1.ResourceQuotaSpec{"vram": tenGiQuota},
			class:  quota.Class{PodSet: podSet},
		},
		"pod admitted by Kueue is limited once the quota is exceeded": {
			quotas:   map[string]corev1.ResourceQuotaSpec{"vram": newQuotaSpec("requests.berth.sh/vram", "5Gi")},
			class:    quota.Class{PodSet: podSet},
			expected: &quota.Limit{QuotaName: "vram", Hard: 5 * size.Gi, Free: 0},
		},
		"pod of a pod set that Kueue did not admit is limited": {
			quotas:   map[string]corev1.ResourceQuotaSpec{"vram": tenGiQuota},
			class:    quota.Class{PodSet: quota.PodSetKey{Name: "other/main"}},
			expected: &quota.Limit{QuotaName: "vram", Hard: 10 * size.Gi, Free: 4 * size.Gi},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			namespace := quota.NewNamespace()
			for quotaName, spec := range testCase.quotas {
				namespace.SetQuota(quotaName, spec)
			}
			namespace.AddUsage(quota.Class{}, quota.Charge{"berth.sh/vram": 2 * size.Gi, "berth.sh/gpu": 4 * size.Gi}, +1)

			actual := namespace.ComputeLimit(testCase.class, quota.Admission{podSet: 1})
			if diff := cmp.Diff(testCase.expected, actual); diff != "" {
				t.Errorf("unexpected limit (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestComputeLimitCountsPodsInExcessOfAdmission(t *testing.T) {
	class := quota.Class{PodSet: quota.PodSetKey{Name: "job/main"}}
	charge := quota.Charge{"berth.sh/vram": 2 * size.Gi}
	namespace := quota.NewNamespace()
	namespace.SetQuota("vram", newQuotaSpec("requests.berth.sh/vram", "10Gi"))
	for range 3 {
		namespace.AddUsage(class, charge, +1)
	}

	// Kueue has admitted one of the pods.
	for _, expectedFree := range []size.Bytes{6 * size.Gi, 8 * size.Gi, 10 * size.Gi} {
		fixture.RequireNoError(t, fixture.CheckEqual(namespace.ComputeLimit(class, quota.Admission{class.PodSet: 1}).Free, expectedFree))
		namespace.AddUsage(class, charge, -1)
	}
	if limit := namespace.ComputeLimit(class, quota.Admission{class.PodSet: 1}); limit != nil {
		t.Errorf("ComputeLimit() = %+v for the only pod of an admitted pod set, expected nil", limit)
	}
}

// BenchmarkComputeLimit measures one pod's limit in a namespace in which many Kueue Workloads run.
func BenchmarkComputeLimit(b *testing.B) {
	for _, workloadCount := range []int{500, 5000} {
		b.Run(fmt.Sprint(workloadCount), func(b *testing.B) {
			namespace := quota.NewNamespace()
			namespace.SetQuota("vram", newQuotaSpec("requests.berth.sh/vram", "10Gi"))
			admitted := quota.Admission{}
			for index := range workloadCount {
				podSet := quota.PodSetKey{Name: fmt.Sprintf("job-%d/main", index)}
				admitted[podSet] = 1
				namespace.AddUsage(quota.Class{PodSet: podSet}, quota.Charge{"berth.sh/vram": size.Gi}, +1)
			}
			for b.Loop() {
				namespace.ComputeLimit(quota.Class{}, admitted)
			}
		})
	}
}

func TestComputeCharge(t *testing.T) {
	instance := v1alpha1.MIGInstance{Profile: "1g.10gb", Size: 1}
	testCases := map[string]struct {
		grants       []grant.Grant
		requestsVRAM bool
		expected     quota.Charge
	}{
		"init container does not add to app containers": {
			grants:   []grant.Grant{{VRAM: 2 * size.Gi, Role: grant.RoleInit}, {VRAM: size.Gi}, {VRAM: 2 * size.Gi}},
			expected: quota.Charge{"berth.sh/vram": 3 * size.Gi},
		},
		"whole card": {
			grants:   []grant.Grant{{VRAM: 12 * size.Gi, Exclusive: true}},
			expected: quota.Charge{"berth.sh/gpu": 12 * size.Gi},
		},
		"instance requested by profile": {
			grants:   []grant.Grant{{VRAM: 10 * size.Gi, MIG: instance}},
			expected: quota.Charge{"berth.sh/mig-1g.10gb": 10 * size.Gi},
		},
		"instance requested by VRAM": {
			grants:       []grant.Grant{{VRAM: 10 * size.Gi, MIG: instance}},
			requestsVRAM: true,
			expected:     quota.Charge{"berth.sh/vram": 10 * size.Gi},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual := quota.ComputeCharge(testCase.grants, func(string) bool { return testCase.requestsVRAM })
			if diff := cmp.Diff(testCase.expected, actual); diff != "" {
				t.Errorf("unexpected charge (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestFindExceeded(t *testing.T) {
	testCases := map[string]struct {
		key      corev1.ResourceName
		used     string
		expected bool
	}{
		"usage at the limit":          {key: "requests.cpu", used: "2", expected: false},
		"request above the limit":     {key: "requests.cpu", used: "3", expected: true},
		"pod count above the limit":   {key: "count/pods", used: "3", expected: true},
		"resource that the pod omits": {key: "limits.memory", used: "3", expected: false},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			used := corev1.ResourceList{testCase.key: resource.MustParse(testCase.used)}
			object := &corev1.ResourceQuota{
				Spec:   newQuotaSpec(testCase.key, "2"),
				Status: corev1.ResourceQuotaStatus{Used: used},
			}
			_, _, actual := quota.FindExceeded(fixture.NewPod("p", "cpu=1"), []*corev1.ResourceQuota{object})
			fixture.RequireNoError(t, fixture.CheckValue("found", actual, testCase.expected))
		})
	}
}
