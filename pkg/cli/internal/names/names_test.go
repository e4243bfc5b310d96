package names

import (
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestParsePod(t *testing.T) {
	testCases := map[string]struct {
		argument      string
		expectedName  string
		expectedError string
	}{
		"name only":      {argument: "llm-0", expectedName: "llm-0"},
		"singular kind":  {argument: "pod/llm-0", expectedName: "llm-0"},
		"plural kind":    {argument: "pods/llm-0", expectedName: "llm-0"},
		"short kind":     {argument: "po/llm-0", expectedName: "llm-0"},
		"other kind":     {argument: "deployment/llm", expectedError: `"deployment/llm" is not a pod`},
		"workload":       {argument: "deploy/llm", expectedError: "as in -l app=llm"},
		"with namespace": {argument: "team-a/llm-0", expectedError: "its namespace with -n"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual, err := ParsePod(testCase.argument)
			if testCase.expectedError != "" {
				err = CheckErrorContains(err, testCase.expectedError)
			}
			RequireNoError(t, err, CheckEqual(actual, testCase.expectedName))
		})
	}
}

func TestParseCard(t *testing.T) {
	testCases := map[string]struct {
		argument     string
		expectedName string
		isValid      bool
	}{
		"name only":            {argument: "arc-0", expectedName: "arc-0", isValid: true},
		"with kind":            {argument: "gpucard/arc-0", expectedName: "arc-0", isValid: true},
		"result of FormatCard": {argument: FormatCard("arc-0"), expectedName: "arc-0", isValid: true},
		"kind only":            {argument: "gpucard/"},
		"empty":                {argument: ""},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual := ParseCard(testCase.argument)
			RequireNoError(t,
				CheckEqual(actual, testCase.expectedName),
				CheckValue("whether the name is valid", ValidateCard(actual) == nil, testCase.isValid),
			)
		})
	}
}
