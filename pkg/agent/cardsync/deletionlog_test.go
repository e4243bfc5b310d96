package cardsync

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestTakeDeleted(t *testing.T) {
	card := &v1alpha1.GPUCard{Name: "card", Spec: v1alpha1.GPUCardSpec{NodeName: "node"}}
	testCases := map[string]struct {
		isDeletionLogged     bool
		cachedCardNames      []string
		expectedInSync       bool
		expectedDeletedCount int
	}{
		"card exists":           {cachedCardNames: []string{"card"}, expectedInSync: true},
		"card is deleted":       {isDeletionLogged: true, expectedInSync: true, expectedDeletedCount: 1},
		"deletion event lags":   {},
		"recreation event lags": {isDeletionLogged: true, cachedCardNames: []string{"card"}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			var log deletionLog
			log.recordEvent(nil, card)
			if testCase.isDeletionLogged {
				log.recordEvent(card, nil)
			}

			deleted, isInSync := log.takeDeleted("node", testCase.cachedCardNames)
			deletedInSecondCall, _ := log.takeDeleted("node", testCase.cachedCardNames)

			RequireNoError(t,
				CheckValue("isInSync", isInSync, testCase.expectedInSync),
				CheckValue("the number of deleted cards", len(deleted), testCase.expectedDeletedCount),
				CheckValue("the number of deleted cards in a second call", len(deletedInSecondCall), 0),
			)
		})
	}
}
