package cardmetrics

import (
	"maps"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

// gatherValues returns the value of each series. The key is the metric's name followed by its label values.
func gatherValues(t *testing.T, collector prometheus.Collector) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	fixture.RequireNoError(t, registry.Register(collector))
	families, err := registry.Gather()
	fixture.RequireNoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			key := family.GetName()
			for _, label := range series.GetLabel() {
				key += " " + label.GetValue()
			}
			// A series is either a gauge or a counter. The other getter returns 0.
			values[key] = series.GetGauge().GetValue() + series.GetCounter().GetValue()
		}
	}
	return values
}

func TestCollect(t *testing.T) {
	newCard := func(status v1alpha1.GPUCardStatus) *v1alpha1.GPUCard {
		return &v1alpha1.GPUCard{
			Name:   "card",
			Labels: map[string]string{v1alpha1.LabelModel: "a30"},
			Spec:   v1alpha1.GPUCardSpec{NodeName: "node"},
			Status: status,
		}
	}
	tenant := fixture.NewBoundPod(t, "llm", "node", grant.Grant{Card: "card", VRAM: 8 * size.Gi})
	tenant.Status.Phase = corev1.PodRunning
	workingSet := &v1alpha1.WorkingSet{
		Namespace: tenant.Namespace,
		Name:      "pod.llm.main",
		Spec:      v1alpha1.WorkingSetSpec{Container: "main"},
		Status:    v1alpha1.WorkingSetStatus{Recommended: new(resource.MustParse("6Gi"))},
	}
	testCases := map[string]struct {
		objects        []client.Object
		expectedGauges map[string]float64
	}{
		"no objects": {},
		"card without a status": {
			objects:        []client.Object{newCard(v1alpha1.GPUCardStatus{})},
			expectedGauges: map[string]float64{"berth_card_ready card a30 node": 0, "berth_card_quarantined card a30 node": 0},
		},
		"Ready card in MIG mode": {
			objects: []client.Object{newCard(v1alpha1.GPUCardStatus{
				Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}},
				Totals: &v1alpha1.Totals{
					VRAM:     resource.MustParse("24Gi"),
					Budgeted: resource.MustParse("6Gi"),
					Free:     resource.MustParse("12Gi"),
					Tenants:  1,
				},
				MIG: &v1alpha1.MIGLayout{Stranded: v1alpha1.StrandedCapacity{VRAM: resource.MustParse("5Gi")}},
			})},
			expectedGauges: map[string]float64{
				"berth_card_ready card a30 node":          1,
				"berth_card_quarantined card a30 node":    0,
				"berth_card_vram_bytes card a30 node":     24 << 30,
				"berth_card_budgeted_bytes card a30 node": 6 << 30,
				"berth_card_borrowed_bytes card a30 node": 0,
				"berth_card_free_bytes card a30 node":     12 << 30,
				"berth_card_stranded_bytes card a30 node": 5 << 30,
				"berth_card_tenants card a30 node":        1,
			},
		},
		"card with a borrower": {
			objects: []client.Object{newCard(v1alpha1.GPUCardStatus{
				Totals: &v1alpha1.Totals{Borrowed: new(resource.MustParse("9Gi"))},
			})},
			expectedGauges: map[string]float64{
				"berth_card_ready card a30 node":          0,
				"berth_card_quarantined card a30 node":    0,
				"berth_card_vram_bytes card a30 node":     0,
				"berth_card_budgeted_bytes card a30 node": 0,
				"berth_card_borrowed_bytes card a30 node": 9 << 30,
				"berth_card_free_bytes card a30 node":     0,
				"berth_card_tenants card a30 node":        0,
			},
		},
		"grant above the recommendation": {
			objects:        []client.Object{tenant, workingSet},
			expectedGauges: map[string]float64{"berth_reclaimable_bytes default": 2 << 30},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := controllertest.NewEnvironment(t, testCase.objects...)
			evictor := eviction.NewEvictor(env.Client, env.Recorder, env.Clock)
			fixture.RequireNoError(t, evictor.Evict(t.Context(), &corev1.Pod{}, eviction.ReasonRepacked, "test"))

			actual := gatherValues(t, NewCollector(env.Client, env.Pods, evictor, func() int64 { return 2 }))

			expected := map[string]float64{
				"berth_evictions_total CardQuarantined":              0,
				"berth_evictions_total ClockSagged":                  0,
				"berth_evictions_total DriverUpgrade":                0,
				"berth_evictions_total OutgrewGrant":                 0,
				"berth_evictions_total Repacked":                     1,
				"berth_evictions_total ScaledDown":                   0,
				"berth_evictions_deferred_total APIThrottling":       0,
				"berth_evictions_deferred_total PodDisruptionBudget": 0,
				"berth_evictions_deferred_total RateLimit":           0,
				"berth_grant_conflicts_total":                        2,
			}
			maps.Copy(expected, testCase.expectedGauges)
			controllertest.ExpectEqual(t, "series", expected, actual)
		})
	}
}
