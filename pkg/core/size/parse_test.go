package size

import (
	"errors"
	"strings"
	"testing"
)

func TestParseQuantityRejectsAbsurdValues(t *testing.T) {
	testCases := map[string]struct {
		text        string
		expectedErr error
	}{
		"binary unit":         {text: "8Gi"},
		"exabytes":            {text: "100E"},
		"small exponent":      {text: "1e09"},
		"large exponent":      {text: "1e999999999", expectedErr: ErrAbsurdQuantity},
		"negative exponent":   {text: "1.E-999999999", expectedErr: ErrAbsurdQuantity},
		"thousands of digits": {text: strings.Repeat("9", 5000), expectedErr: ErrAbsurdQuantity},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if _, err := ParseQuantity(testCase.text); !errors.Is(err, testCase.expectedErr) {
				t.Errorf("ParseQuantity() returned the error %v, expected %v", err, testCase.expectedErr)
			}
		})
	}
}
