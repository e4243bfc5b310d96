package preemption

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/berth-sh/berth/test/fixture"
)

// countPlacedMembers returns how many members of memberSize fit, if each victim frees sizes[victim] on the card with
// index victim % cardCount.
func countPlacedMembers(victims, sizes []int, cardCount, memberSize int) int {
	freed := make([]int, cardCount)
	for _, victim := range victims {
		freed[victim%cardCount] += sizes[victim]
	}
	count := 0
	for _, freedSize := range freed {
		count += freedSize / memberSize
	}
	return count
}

func TestMinimalSearchEvictsNoUnneededCandidate(t *testing.T) {
	fixture.CheckProperty(t, 500, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.IntRange(1, 8), 0, 40).Draw(t, "sizes")
		cardCount := rapid.IntRange(1, 6).Draw(t, "cardCount")
		memberSize := rapid.IntRange(1, 12).Draw(t, "memberSize")
		memberCount := rapid.IntRange(0, 5).Draw(t, "memberCount")
		areEnough := func(victims []int) bool {
			return countPlacedMembers(victims, sizes, cardCount, memberSize) >= memberCount
		}
		candidates := make([]int, len(sizes))
		for index := range candidates {
			candidates[index] = index
		}

		var lastEnough []int
		search := MinimalSearch[int]{
			AreEnough: func(victims []int) bool {
				if areEnough(victims) {
					lastEnough = slices.Clone(victims)
				}
				return areEnough(victims)
			},
			IsRequired: func(int) bool { return false },
		}
		victims, found := search.FindVictims(candidates)

		fixture.RequireNoError(t, fixture.CheckValue("found", found, areEnough(candidates)))
		if !found {
			return
		}
		if !areEnough(victims) || !slices.Equal(victims, lastEnough) {
			t.Fatalf("victims are %v, and the last set that was enough is %v", victims, lastEnough)
		}
		for index, victim := range victims {
			if areEnough(slices.Delete(slices.Clone(victims), index, index+1)) {
				t.Fatalf("victim %d of %v is not needed", victim, victims)
			}
		}
		if len(victims) > 0 && areEnough(candidates[:slices.Max(victims)]) {
			t.Fatalf("the candidates before the last of %v are enough", victims)
		}
	})
}

func TestMinimalSearchLimitsItsCalls(t *testing.T) {
	candidates := make([]int, 30_000)
	for index := range candidates {
		candidates[index] = index
	}
	cases := map[string]struct {
		neededVictims []int
		// areKnown means that IsRequired returns true for neededVictims.
		areKnown bool
	}{
		"two distant victims":       {neededVictims: []int{17, 29_000}},
		"victims known as required": {neededVictims: candidates[100:600], areKnown: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			callCount := 0
			search := MinimalSearch[int]{
				AreEnough: func(victims []int) bool {
					callCount++
					return sets.New(victims...).HasAll(tc.neededVictims...)
				},
				IsRequired: func(victim int) bool { return tc.areKnown && slices.Contains(tc.neededVictims, victim) },
			}
			victims, _ := search.FindVictims(candidates)
			if !slices.Equal(victims, tc.neededVictims) || callCount > 100 {
				t.Errorf("found victims %v in %d calls, expected %v in at most 100", victims, callCount, tc.neededVictims)
			}
		})
	}
}
