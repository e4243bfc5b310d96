package web

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

func TestDailyChartHasOneScaleAndKeepsGaps(t *testing.T) {
	status := v1alpha1.WorkingSetStatus{Limit: new(resource.MustParse("8Gi"))}
	status.History.Days = []v1alpha1.DailyPeak{
		{Date: "2026-12-16", Peak: resource.MustParse("2Gi")},
		{Date: "invalid", Peak: resource.MustParse("100Gi")},
		{Date: "2027-01-04", Peak: resource.MustParse("5Gi")},
	}

	actual := newDailyChart(view.Recommendation{WorkingSet: &v1alpha1.WorkingSet{Status: status}, RecommendedVRAM: 6 * size.Gi})

	// The axes have 20 days and 10Gi.
	expected := chart{
		Title: "Daily peak",
		Columns: []chartColumn{
			{Label: "Dec 16", Value: 2 * size.Gi, X: 0.75, Y: 80, Width: 3.5, Height: 20},
			{Label: "Jan 4", Value: 5 * size.Gi, X: 95.75, Y: 50, Width: 3.5, Height: 50},
		},
		Lines: []chartLine{
			{Class: "budget", Label: "Budget", Value: 8 * size.Gi, Y: 20},
			{Class: "recommended", Label: "Recommended", Value: 6 * size.Gi, Y: 40},
		},
	}
	if diff := cmp.Diff(expected, actual, cmpopts.IgnoreFields(chart{}, "XLabels", "YLabels"), cmpopts.EquateApprox(0, 1e-9)); diff != "" {
		t.Errorf("unexpected chart (-expected +actual):\n%s", diff)
	}
}

func TestBudgetLineOfContainerWithoutVRAMLimit(t *testing.T) {
	testCases := map[string]struct {
		grantedVRAM    size.Bytes
		expectedBudget size.Bytes
	}{
		"running replica":    {grantedVRAM: 20 * size.Gi, expectedBudget: 20 * size.Gi},
		"no running replica": {expectedBudget: 40 * size.Gi},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			set := &v1alpha1.WorkingSet{}
			set.Status.History.LargestBudget = resource.MustParse("40Gi")

			actual := listReferenceLines(view.Recommendation{WorkingSet: set, MaxGrantedVRAM: testCase.grantedVRAM})

			if diff := cmp.Diff([]chartLine{{Class: "budget", Label: "Budget", Value: testCase.expectedBudget}}, actual); diff != "" {
				t.Errorf("unexpected lines (-expected +actual):\n%s", diff)
			}
		})
	}
}
