package golden

import (
	"encoding/json"
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestCheckPreserved(t *testing.T) {
	stored := []byte(`{"list":[{"stage":9223372036854775807}],"observe":true}`)
	cases := map[string]struct {
		actual string
		// expectedError is a substring of the error, or empty if the check must pass.
		expectedError string
	}{
		"additional key": {
			actual: `{"list":[{"stage":9223372036854775807,"new":1}],"observe":true}`,
		},
		"dropped key": {
			actual:        `{"list":[{"stage":9223372036854775807}]}`,
			expectedError: "$.observe is <nil>",
		},
		"dropped element": {
			actual:        `{"list":[],"observe":true}`,
			expectedError: "$.list has 0 elements",
		},
		"changed integer": {
			actual:        `{"list":[{"stage":9223372036854775806}],"observe":true}`,
			expectedError: "$.list[0].stage is",
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			err := CheckPreserved(stored, json.RawMessage(tc.actual))
			if tc.expectedError == "" {
				RequireNoError(t, err)
				return
			}
			RequireNoError(t, CheckErrorContains(err, tc.expectedError))
		})
	}
}
