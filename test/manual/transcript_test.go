package manual

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/test/harness"
)

//nolint:gochecknoglobals // Test flags must exist before the tests start.
var update = flag.Bool("update", false, "Replace the output in the pages' console blocks with the actual output.")

// convergenceDelay is how long -update lets the cluster converge before it records a read-only command's output.
const convergenceDelay = 15 * time.Second

// step is one command of a console block, with the output that the page shows for it.
type step struct {
	command string
	output  string
	// outputStart and outputEnd are the byte offsets of output in the page.
	outputStart int
	outputEnd   int
}

// TestTranscripts runs the commands in each page's console blocks, in order, in a sandbox of the page's own.
func TestTranscripts(t *testing.T) {
	fleetByPage := map[string]string{
		"README.md":                     "one-card.yaml",
		"docs/quickstart.md":            "one-card.yaml",
		"docs/concepts/mig.md":          "one-mig-card.yaml",
		"docs/tasks/choose-cards.md":    "bridged.yaml",
		"docs/tasks/elastic-budgets.md": "home-lab.yaml",
		"docs/tasks/plan.md":            "one-card.yaml",
		"docs/tasks/repack.md":          "two-cards.yaml",
	}
	for _, page := range listPages(t) {
		content := readFile(t, page)
		steps := parseSteps(content)
		if len(steps) == 0 {
			continue
		}
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			fleet, ok := fleetByPage[page]
			if !ok {
				t.Fatal("the page has a console block, but no entry in fleetByPage")
			}
			cluster := harness.StartCluster(t, readFile(t, "manifests/examples/fleets/"+fleet))
			if *update {
				updatePage(cluster, page, content, steps)
				return
			}
			for _, step := range steps {
				verifyStep(cluster, step)
			}
		})
	}
}

// parseSteps returns the commands in the console blocks of a page. A command is a line that starts with "$ ".
func parseSteps(content string) []step {
	var steps []step
	inConsoleBlock := false
	offset := 0
	for line := range strings.Lines(content) {
		offset += len(line)
		switch {
		case strings.HasPrefix(line, "```"):
			inConsoleBlock = line == "```console\n"
		case inConsoleBlock && strings.HasPrefix(line, "$ "):
			steps = append(steps, step{command: strings.TrimSpace(line[2:]), outputStart: offset, outputEnd: offset})
		case inConsoleBlock:
			last := &steps[len(steps)-1]
			last.output += line
			last.outputEnd = offset
		}
	}
	return steps
}

// verifyStep runs a mutating command once, and repeats a read-only command until its output matches the page.
func verifyStep(cluster *harness.Cluster, step step) {
	compareOutput := func() error {
		actual, err := runCommand(cluster, step.command)
		if err != nil {
			return err
		}
		if diff := cmp.Diff(normalizeOutput(step.output), normalizeOutput(actual)); diff != "" {
			return fmt.Errorf("unexpected output of %q (-page +actual):\n%s", step.command, diff)
		}
		return nil
	}
	if isReadOnly(step.command) {
		cluster.WaitUntil(compareOutput)
	} else {
		cluster.RequireNoError(compareOutput())
	}
}

func updatePage(cluster *harness.Cluster, page, content string, steps []step) {
	var updated strings.Builder
	offset := 0
	for _, step := range steps {
		if isReadOnly(step.command) {
			time.Sleep(convergenceDelay)
		}
		output, err := runCommand(cluster, step.command)
		cluster.RequireNoError(err)
		updated.WriteString(content[offset:step.outputStart] + output)
		offset = step.outputEnd
	}
	updated.WriteString(content[offset:])
	cluster.RequireNoError(os.WriteFile(filepath.Join(harness.RepositoryRoot(), page), []byte(updated.String()), 0o644))
}

func isReadOnly(command string) bool {
	isMutating := strings.Contains(command, "--apply") || strings.HasPrefix(command, "kubectl berth resize ")
	return strings.HasPrefix(command, "kubectl berth ") && !isMutating
}

// runCommand runs a shell command in the repository's root, as a reader of the page would.
func runCommand(cluster *harness.Cluster, command string) (string, error) {
	shell := cluster.NewCommand("/bin/sh", "-c", command)
	shell.Dir = harness.RepositoryRoot()
	output, err := shell.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("running %q: %w: %s", command, err, output)
	}
	return string(output), nil
}

// normalizeOutput removes what differs between runs: ages in seconds, the random suffixes of the example Jobs' pods, and
// the column padding that depends on them.
func normalizeOutput(output string) string {
	withoutAges := regexp.MustCompile(`\b(\d+m)?\d+s\b`).ReplaceAllString(output, "AGE")
	withoutSuffixes := regexp.MustCompile(`\b(night-\d)-[a-z0-9]{5}\b`).ReplaceAllString(withoutAges, "$1")
	return regexp.MustCompile(` +`).ReplaceAllString(withoutSuffixes, " ")
}
