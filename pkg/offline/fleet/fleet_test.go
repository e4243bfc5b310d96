package fleet_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/test/fixture"
)

const sampleFleet = `nodes:
- {name: arc, cpu: 16, memory: 64Gi, cards: [arc-b580, arc-pro-b60]}
- {name: dgx, count: 2, cpu: 128, memory: 1Ti, cards: [{model: h100-80gb, mig: true}]}
- {name: lab, cards: [{model: lab, count: 2, vendor: nvidia, vram: 10256Mi}]}
`

func TestRead(t *testing.T) {
	type cardSummary struct {
		Name         string
		VRAM         string
		ProfileCount int
	}
	expected := []cardSummary{
		{Name: "arc-0-0000-03-00-0", VRAM: "12216Mi"},
		{Name: "arc-0-0000-04-00-0", VRAM: "24480Mi"},
		{Name: "dgx-0-0000-18-00-0", VRAM: "81559Mi", ProfileCount: 7},
		{Name: "dgx-1-0000-18-00-0", VRAM: "81559Mi", ProfileCount: 7},
		{Name: "lab-0-0000-18-00-0", VRAM: "10256Mi"},
		{Name: "lab-0-0000-19-00-0", VRAM: "10256Mi"},
	}
	testCases := map[string]string{
		"one document":             sampleFleet,
		"byte order mark and CRLF": "\uFEFF" + strings.ReplaceAll(sampleFleet, "\n", "\r\n"),
		"several documents":        "---\n" + strings.Replace(sampleFleet, "- {name: lab", "---\nnodes:\n- {name: lab", 1) + "---\n",
	}
	for name, input := range testCases {
		t.Run(name, func(t *testing.T) {
			nodes, err := fleet.Read(strings.NewReader(input))
			fixture.RequireNoError(t, err)

			var actual []cardSummary
			for _, card := range fleet.NewGPUCards(nodes) {
				hardware := card.Status.Hardware
				actual = append(actual, cardSummary{
					Name:         card.Name,
					VRAM:         hardware.VRAM.String(),
					ProfileCount: len(hardware.MIGProfiles),
				})
			}
			if diff := cmp.Diff(expected, actual); diff != "" {
				t.Errorf("Unexpected cards (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestReadFormsLinkGroups(t *testing.T) {
	nodes, err := fleet.Read(strings.NewReader("nodes: [{name: a, cards: [a30, {model: a30, count: 4, linkGroupSize: 2}]}]"))
	fixture.RequireNoError(t, err)

	var actual []string
	for _, card := range nodes[0].Cards {
		actual = append(actual, card.Topology.LinkGroup)
	}
	expected := []string{"", "0000:19:00.0", "0000:19:00.0", "0000:1b:00.0", "0000:1b:00.0"}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("Unexpected link groups (-expected +actual):\n%s", diff)
	}
}

func TestReadRejectsInvalidFiles(t *testing.T) {
	withCard := func(card string) string { return "nodes: [{name: a, cards: [" + card + "]}]" }
	testCases := map[string]struct {
		input         string
		expectedError string
	}{
		"empty file":                {input: "", expectedError: "no nodes"},
		"unknown top-level field":   {input: "node: []", expectedError: "line 1: field node not found at the top level"},
		"unknown node field":        {input: "nodes: [{name: a, gpus: 1}]", expectedError: "field gpus not found in a node"},
		"missing name":              {input: "nodes: [{cards: [a30]}]", expectedError: "name is missing"},
		"invalid name":              {input: "nodes: [{name: A_b}]", expectedError: "not a valid node name"},
		"duplicate name":            {input: "nodes: [{name: a}, {name: a}]", expectedError: "used twice"},
		"fractional count":          {input: "nodes: [{name: a, count: 1.5}]", expectedError: "not a count"},
		"too many nodes":            {input: "nodes: [{name: a, count: 99999}]", expectedError: "20000 nodes at most"},
		"memory without a unit":     {input: "nodes: [{name: a, memory: 64}]", expectedError: "write the unit"},
		"invalid memory unit":       {input: "nodes: [{name: a, memory: 4GB}]", expectedError: `"4GB" is not a positive quantity`},
		"null card":                 {input: withCard("~"), expectedError: "cards[0] is empty"},
		"unknown model":             {input: withCard("h100"), expectedError: "use one of a10, a100-40gb"},
		"unknown card field":        {input: withCard("{model: a30, migs: true}"), expectedError: "field migs not found in a card"},
		"model without MIG":         {input: withCard("{model: arc-b580, mig: true}"), expectedError: "no MIG mode"},
		"VRAM without a unit":       {input: withCard("{model: x, vram: 8192}"), expectedError: "write the unit"},
		"link group of one card":    {input: withCard("{model: a30, linkGroupSize: 1}"), expectedError: "must be at least 2"},
		"partial link group":        {input: withCard("{model: a30, count: 3, linkGroupSize: 2}"), expectedError: "count 3 must be a multiple"},
		"link group of Intel cards": {input: withCard("{model: arc-b580, count: 2, linkGroupSize: 2}"), expectedError: "has no NVLink"},
		"unknown vendor":            {input: withCard("{model: a30, vendor: other}"), expectedError: "must be intel or nvidia"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			_, err := fleet.Read(strings.NewReader(tc.input))
			fixture.RequireNoError(t, fixture.CheckContains(fmt.Sprint(err), tc.expectedError))
		})
	}
}

func FuzzRead(f *testing.F) {
	f.Add("nodes:\n- {name: a, count: 2, cpu: 4, memory: 1Gi, " +
		"cards: [arc-b580, {model: a30, mig: true, count: 2}, {model: x, vendor: intel, vram: 1Gi}]}")
	f.Fuzz(func(t *testing.T, input string) {
		nodes, err := fleet.Read(strings.NewReader(input))
		if err != nil || len(nodes) > 100 {
			return
		}
		names := sets.New[string]()
		for _, card := range fleet.NewGPUCards(nodes) {
			if messages := validation.IsDNS1123Subdomain(card.Name); len(messages) > 0 {
				t.Fatalf("The card name %q is invalid: %v", card.Name, messages)
			}
			if names.Has(card.Name) {
				t.Fatalf("The card name %q is not unique", card.Name)
			}
			names.Insert(card.Name)
		}
	})
}
