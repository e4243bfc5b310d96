package size_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/pkg/core/size"
)

func TestFormat(t *testing.T) {
	testCases := map[string]struct {
		quantity        string
		expectedExact   string
		expectedRounded string
	}{
		"whole GiB":            {quantity: "8Gi", expectedExact: "8Gi", expectedRounded: "8Gi"},
		"fractional GiB":       {quantity: "1.5Gi", expectedExact: "1536Mi", expectedRounded: "1.5Gi"},
		"decimal unit":         {quantity: "7100M", expectedExact: "7100M", expectedRounded: "6.6Gi"},
		"fractional decimal":   {quantity: "7.1G", expectedExact: "7100M", expectedRounded: "6.6Gi"},
		"one byte is not zero": {quantity: "1", expectedExact: "1", expectedRounded: "1Mi"},
		"zero":                 {quantity: "0", expectedExact: "0", expectedRounded: "0"},
		"negative is clamped":  {quantity: "-1Gi", expectedExact: "0", expectedRounded: "0"},
		"above Max is clamped": {quantity: "1e30", expectedExact: "4Ti", expectedRounded: "4Ti"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			bytes := size.FromQuantity(new(resource.MustParse(testCase.quantity)))
			if actual := bytes.ExactString(); actual != testCase.expectedExact {
				t.Errorf("ExactString() = %q, expected %q", actual, testCase.expectedExact)
			}
			if actual := bytes.String(); actual != testCase.expectedRounded {
				t.Errorf("String() = %q, expected %q", actual, testCase.expectedRounded)
			}
		})
	}
}

func TestRoundToMi(t *testing.T) {
	testCases := map[string]struct {
		bytes         size.Bytes
		expectedFloor size.Bytes
		expectedCeil  size.Bytes
	}{
		"zero":           {bytes: 0, expectedFloor: 0, expectedCeil: 0},
		"whole MiB":      {bytes: 2 * size.Mi, expectedFloor: 2 * size.Mi, expectedCeil: 2 * size.Mi},
		"one byte above": {bytes: 2*size.Mi + 1, expectedFloor: 2 * size.Mi, expectedCeil: 3 * size.Mi},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := testCase.bytes.FloorMi(); actual != testCase.expectedFloor {
				t.Errorf("FloorMi() = %d, expected %d", actual, testCase.expectedFloor)
			}
			if actual := testCase.bytes.CeilMi(); actual != testCase.expectedCeil {
				t.Errorf("CeilMi() = %d, expected %d", actual, testCase.expectedCeil)
			}
		})
	}
}

func TestDirectedRounding(t *testing.T) {
	testCases := map[string]struct {
		bytes                   size.Bytes
		expectedFloor           string
		expectedCeil            string
		expectedFloorSuggestion string
		expectedCeilSuggestion  string
	}{
		"zero":               {0, "0", "0", "0", "0"},
		"one byte":           {1, "0", "1Mi", "0", "1Mi"},
		"one byte below 1Gi": {size.Gi - 1, "1023Mi", "1Gi", "1023Mi", "1Gi"},
		"one byte above 1Gi": {size.Gi + 1, "1Gi", "1.1Gi", "1Gi", "1.25Gi"},
		"exact fraction":     {1536 * size.Mi, "1.5Gi", "1.5Gi", "1.5Gi", "1.5Gi"},
		"inexact fraction":   {1720 * size.Mi, "1.6Gi", "1.7Gi", "1.5Gi", "1.75Gi"},
		"one byte above 1Ti": {size.Ti + 1, "1Ti", "1.1Ti", "1024Gi", "1024.25Gi"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			bytes := testCase.bytes
			actual := [...]string{
				bytes.FloorString(), bytes.CeilString(), bytes.FloorSuggestion().SuggestionString(), bytes.CeilSuggestion().SuggestionString(),
			}
			expected := [...]string{
				testCase.expectedFloor, testCase.expectedCeil, testCase.expectedFloorSuggestion, testCase.expectedCeilSuggestion,
			}
			if actual != expected {
				t.Errorf("rounded strings = %q, expected %q", actual, expected)
			}
		})
	}
}

// The API server accepts an extended resource only if it is a whole number.
func TestSuggestionStringIsWholeNumberOfBytes(t *testing.T) {
	for bytes := size.Bytes(1); bytes <= size.Max; bytes += bytes/7 + 1 {
		for _, suggested := range []size.Bytes{bytes, bytes.FloorSuggestion(), bytes.CeilSuggestion()} {
			text := suggested.SuggestionString()
			parsed := resource.MustParse(text)
			if parsed.CmpInt64(int64(suggested)) != 0 {
				t.Errorf("SuggestionString() of %d is %q, which parses as %s", suggested, text, parsed.AsDec())
			}
		}
	}
}
