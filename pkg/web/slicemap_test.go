package web

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fixture"
)

func TestListSliceRanges(t *testing.T) {
	card := &view.Card{
		MIG:         &view.MIGSlices{Count: 8, Foreign: mig.NewMask(3, 1), Stranded: mig.NewMask(7, 1)},
		Allocations: []view.Allocation{{Slices: mig.NewMask(2, 1)}, {Slices: mig.NewMask(0, 2)}},
	}

	var actual []string
	for _, slices := range listSliceRanges(card) {
		actual = append(actual, fmt.Sprintf("%s %s", slices, slices.Use))
	}

	expected := []string{"slices 0-1 allocated", "slice 2 allocated", "slice 3 foreign", "slices 4-6 free", "slice 7 stranded"}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("unexpected ranges (-expected +actual):\n%s", diff)
	}
}

func TestStyleSheetHasWidthOfEverySliceRange(t *testing.T) {
	styleSheet, err := staticFiles.ReadFile("static/diagrams.css")
	fixture.RequireNoError(t, err)
	maxSliceCount := (^mig.Mask(0)).Count()

	for count := 2; count <= maxSliceCount; count++ {
		fixture.RequireNoError(t, fixture.CheckContains(string(styleSheet), fmt.Sprintf(".span-%d { --span: %[1]d; }", count)))
	}
}
