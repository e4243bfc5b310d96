package convert

import (
	"strings"
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
	rewrite "github.com/berth-sh/berth/pkg/offline/convert"
	"github.com/berth-sh/berth/test/fixture"
)

func TestPromptForBudget(t *testing.T) {
	testCases := map[string]struct {
		input               string
		expectedBudget      size.Bytes
		expectedPromptCount int
	}{
		"valid answer":              {input: "4Gi\n", expectedBudget: 4 * size.Gi, expectedPromptCount: 1},
		"invalid, then valid":       {input: "4096\n2Gi\n", expectedBudget: 2 * size.Gi, expectedPromptCount: 2},
		"empty answer":              {input: "\n4Gi\n", expectedBudget: 0, expectedPromptCount: 1},
		"invalid, then end of file": {input: "large\n", expectedBudget: 0, expectedPromptCount: 2},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			var prompts strings.Builder
			container := rewrite.ContainerRef{Kind: "Deployment", Workload: "llm", Name: "main"}

			budget := newPrompter(strings.NewReader(testCase.input), &prompts).promptForBudget(container)

			promptCount := strings.Count(prompts.String(), `How much VRAM does deployment/llm, container "main" need?`)
			fixture.RequireNoError(t,
				fixture.CheckValue("the budget", budget, testCase.expectedBudget),
				fixture.CheckValue("the number of prompts", promptCount, testCase.expectedPromptCount))
		})
	}
}
