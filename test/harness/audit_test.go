package harness

import (
	"testing"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/test/fixture"
)

func TestCheckRecordUpdate(t *testing.T) {
	oldRecord := grant.Record{Revision: 1, Grants: []grant.Grant{{Card: "a", VRAM: 8, ShrinkTarget: 4}}}
	testCases := map[string]struct {
		revision      int64
		newGrant      grant.Grant
		expectedError string
	}{
		"no change":             {revision: 1, newGrant: oldRecord.Grants[0]},
		"growth":                {revision: 2, newGrant: grant.Grant{Card: "a", VRAM: 9}},
		"release to the target": {revision: 2, newGrant: grant.Grant{Card: "a", VRAM: 4}},
		"release below the target": {
			revision:      2,
			newGrant:      grant.Grant{Card: "a", VRAM: 3},
			expectedError: "released capacity",
		},
		"change without a revision": {revision: 1, newGrant: grant.Grant{Card: "a", VRAM: 9}, expectedError: "expected 2"},
		"another card":              {revision: 2, newGrant: grant.Grant{Card: "b", VRAM: 8}, expectedError: "must keep"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			newRecord := grant.Record{Revision: testCase.revision, Grants: []grant.Grant{testCase.newGrant}}

			err := checkRecordUpdate(oldRecord, newRecord)

			if testCase.expectedError != "" {
				err = fixture.CheckErrorContains(err, testCase.expectedError)
			}
			fixture.RequireNoError(t, err)
		})
	}
}
