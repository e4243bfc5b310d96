package capacity

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
)

// newWorkstation returns a workstation with one card of 24Gi and a headroom of 1Gi. allocations are in the order of their
// starts.
func newWorkstation(desktopVRAM size.Bytes, allocations ...Allocation) *Workstation {
	for index := range allocations {
		allocations[index].StartedAt = time.Unix(int64(index), 0)
	}
	hardware := &v1alpha1.Hardware{VRAM: new((24 * size.Gi).Quantity()), Cap: v1alpha1.CapWatchdog}
	return &Workstation{
		Cards:           []Card{{Name: "card", Hardware: hardware, Usage: &v1alpha1.Usage{}, DesktopVRAM: desktopVRAM}},
		Allocations:     allocations,
		Resources:       request.Resources{MilliCPU: 4000, Memory: 16 * size.Gi},
		DesktopHeadroom: size.Gi,
	}
}

func newAllocation(name types.UID, budget size.Bytes, isPreemptible bool) Allocation {
	record := grant.Record{PodUID: name, Grants: []grant.Grant{{Container: "main", Card: "card", VRAM: budget}}, Preemptible: isPreemptible}
	return Allocation{JobUID: name, Record: record, Resources: request.Resources{MilliCPU: 1000, Memory: size.Gi}}
}

func TestFindGrants(t *testing.T) {
	running := newAllocation("running", 8*size.Gi, false)
	faulty := newWorkstation(0)
	faulty.Cards[0].Problem = "the usage is unknown"
	testCases := map[string]struct {
		workstation      *Workstation
		limits, expected string
	}{
		"exact fit":             {newWorkstation(3*size.Gi, running), "vram=12Gi", "granted 12Gi"},
		"shortfall":             {newWorkstation(3*size.Gi, running), "vram=13Gi", "1Gi short of 13Gi (of its 24Gi, the desktop uses 3Gi,"},
		"larger than the card":  {newWorkstation(0), "vram=40Gi", "17Gi short of 40Gi"},
		"whole card":            {newWorkstation(3 * size.Gi), "gpu=1", "granted 20Gi"},
		"whole card in use":     {newWorkstation(0, running), "gpu=1", "in use by a Job"},
		"desktop fills a card":  {newWorkstation(24 * size.Gi), "gpu=1", "fits no card"},
		"too few cards":         {newWorkstation(0), "gpu=2", "one of 2 equal cards"},
		"card with a problem":   {faulty, "vram=1Gi", "is not ready: the usage is unknown"},
		"no card":               {&Workstation{}, "vram=1Gi", "found no card"},
		"insufficient CPU":      {newWorkstation(0, running), "vram=1Gi cpu=4", "4000m of CPU, and 3000m is free"},
		"insufficient host RAM": {newWorkstation(0, running), "vram=1Gi memory=16Gi", "16Gi of memory, and 15Gi is free"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			podRequest, err := request.Parse(NewPod("job", tc.limits))
			RequireNoError(t, err)
			grants, err := tc.workstation.FindGrants(tc.workstation.BuildSnapshot(), podRequest)
			actual := fmt.Sprint(err)
			if err == nil {
				actual = "granted " + grants[0].VRAM.String()
			}
			RequireNoError(t, CheckContains(actual, tc.expected))
		})
	}
}

func TestListContentions(t *testing.T) {
	older, newer := newAllocation("older", 8*size.Gi, true), newAllocation("newer", 8*size.Gi, true)
	small, protected := newAllocation("small", size.Gi, true), newAllocation("protected", 8*size.Gi, false)
	urgent, terminating := newer, older
	urgent.Priority = 1
	terminating.IsTerminating = true
	unmeasured := newWorkstation(20*size.Gi, older)
	unmeasured.Cards[0].Usage = nil
	testCases := map[string]struct {
		workstation *Workstation
		// expected has the victims of each contention.
		expected string
	}{
		"half of the headroom is used":   {newWorkstation(7*size.Gi+512*size.Mi, older, newer), "[]"},
		"the latest start yields":        {newWorkstation(7*size.Gi+513*size.Mi, older, newer), "[[newer]]"},
		"the lowest priority yields":     {newWorkstation(9*size.Gi, older, urgent), "[[older]]"},
		"no Job yields in vain":          {newWorkstation(18*size.Gi, older, small), "[[older]]"},
		"all yield if none is enough":    {newWorkstation(22*size.Gi, older, protected, small), "[[older small]]"},
		"a terminating Job is enough":    {newWorkstation(9*size.Gi, terminating, newer), "[[]]"},
		"a protected Job does not yield": {newWorkstation(20*size.Gi, protected), "[[]]"},
		"the card has no Job":            {newWorkstation(24 * size.Gi), "[]"},
		"the usage is unknown":           {unmeasured, "[]"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			var victims [][]types.UID
			for _, contention := range tc.workstation.ListContentions() {
				victims = append(victims, contention.VictimUIDs)
			}
			RequireNoError(t, CheckValue("victims", fmt.Sprint(victims), tc.expected))
		})
	}
}
