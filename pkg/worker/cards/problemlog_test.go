package cards

import (
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"

	"github.com/berth-sh/berth/pkg/worker/capacity"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestLogChangesLogsEachChangeOnce(t *testing.T) {
	var log problemLog
	for _, step := range []struct {
		cards    []capacity.Card
		expected string
	}{
		{nil, "Found no supported card"},
		{[]capacity.Card{{Name: "desk-0", Problem: "MIG mode"}}, `"cause"="MIG mode"`},
		{[]capacity.Card{{Name: "desk-0"}}, "The card is ready"},
		{nil, "Found no supported card"},
	} {
		var lines []string
		logger := funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{})

		log.logChanges(logger, step.cards)
		log.logChanges(logger, step.cards)

		RequireNoError(t, CheckValue("line count", len(lines), 1), CheckContains(strings.Join(lines, "\n"), step.expected))
	}
}
