package integration

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/pkg/cli"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const narrowWidth = 60

// verbConventions says which of kubectl's conventions apply to a verb, and how to run it.
type verbConventions struct {
	// argumentsBySchema has a command line for each document that the verb prints. It is empty if the verb's output is
	// not a report, but a manifest, a kubeconfig or a URL.
	argumentsBySchema map[string]string
	printsTable       bool
	selectsObjects    bool
	writesToCluster   bool
}

func listVerbConventions() map[string]verbConventions {
	changesCards := verbConventions{
		argumentsBySchema: map[string]string{"ChangedCards": "arc-0 --dry-run=client"}, selectsObjects: true, writesToCluster: true,
	}
	drainsCards := changesCards
	drainsCards.argumentsBySchema = map[string]string{"ChangedCards": "arc-0 --force --dry-run=server"}
	newTableVerb := func(argumentsBySchema map[string]string) verbConventions {
		return verbConventions{argumentsBySchema: argumentsBySchema, printsTable: true, selectsObjects: true}
	}
	return map[string]verbConventions{
		"cards":     newTableVerb(map[string]string{"CardList": ""}),
		"top":       newTableVerb(map[string]string{"ContainerUsageList": "-A"}),
		"recommend": newTableVerb(map[string]string{"RecommendationList": "-A"}),
		"usage":     newTableVerb(map[string]string{"UsageReport": "--by=workload", "ChargebackReport": "--since=1d"}),
		"plan": newTableVerb(map[string]string{
			"PlanReport":     "-f " + getExamplePath("workloads"),
			"CatalogReports": "--mix=8Gi --fleet=" + getExamplePath("fleets/one-mig-card.yaml"),
		}),
		"explain": {
			argumentsBySchema: map[string]string{
				"PodExplanation":       "large",
				"PodExplanationList":   "large tenant",
				"WorkerJobExplanation": "job/render",
			},
			selectsObjects: true,
		},
		"repack": {argumentsBySchema: map[string]string{"RepackReports": ""}, selectsObjects: true, writesToCluster: true},
		"resize": {
			argumentsBySchema: map[string]string{"ChangedPods": "tenant 5Gi --dry-run=server"}, selectsObjects: true, writesToCluster: true,
		},
		"cordon":        changesCards,
		"uncordon":      changesCards,
		"release":       changesCards,
		"drain":         drainsCards,
		"doctor":        {argumentsBySchema: map[string]string{"DiagnosticsReport": ""}},
		"version":       {argumentsBySchema: map[string]string{"VersionReport": ""}},
		"create-worker": {writesToCluster: true},
		"convert":       {},
		"ui":            {},
	}
}

func TestEveryVerbFollowsKubectlConventions(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, singleCardFleet)
	c.CreateAndWaitForRunning(NewPod("tenant", "vram=8Gi", withVRAMUsage("3Gi")))
	c.CreateAndWaitForUnschedulable(NewPod("large", "vram=8Gi"))
	c.CreateObject(NewWorkerJob(NewPod("render", "vram=1Gi")))
	c.WaitForOutput("berth top", "8Gi 3Gi")
	c.WaitForOutput("berth recommend", "pod/tenant")
	c.WaitForOutput("berth usage --since=1d --by=workload", "tenant")
	c.WaitForOutput("berth version", "Server Version: v", "Kubernetes Version: v1.")

	conventionsByVerb := listVerbConventions()
	var checkedSchemas []string
	for _, verb := range cli.NewCommand(genericiooptions.NewTestIOStreamsDiscard()).Commands() {
		conventions, isListed := conventionsByVerb[verb.Name()]
		if !isListed {
			t.Errorf("listVerbConventions has no entry for the verb %s", verb.Name())
		}
		checkedSchemas = slices.AppendSeq(checkedSchemas, maps.Keys(conventions.argumentsBySchema))
		runSubtest(t, c, verb.Name(), func(c *harness.Cluster) {
			c.RequireNoError(checkHelp(verb, conventions))
			for schemaName, arguments := range conventions.argumentsBySchema {
				commandLine := verb.Name() + " " + arguments
				testStructuredFormats(c, commandLine, schemaName)
				testTextFormat(c, commandLine, conventions)
			}
		})
	}

	for _, output := range cli.ListOutputs() {
		c.RequireEqual("whether real output was checked against schema "+output.Name, slices.Contains(checkedSchemas, output.Name), true)
	}
	tenant := c.GetPod("tenant")
	c.RequireEqual("the card's cordon after the dry runs", c.GetCard(firstArcCard).Spec.Unschedulable, false)
	c.RequireEqual("the resize annotation after the dry runs", tenant.Annotations["resize.berth.sh/main"], "")
	c.RequireEqual("whether the tenant still runs", tenant.DeletionTimestamp == nil && tenant.Status.Phase == corev1.PodRunning, true)
}

// checkHelp checks that a verb has an example, and the flags of its conventions.
func checkHelp(verb *cobra.Command, conventions verbConventions) error {
	problems := []error{CheckContains(verb.Example, "kubectl berth "+verb.Name())}
	isRequiredByFlag := map[string]bool{
		"output":     len(conventions.argumentsBySchema) > 0,
		"no-headers": conventions.printsTable,
		"sort-by":    conventions.printsTable,
		"selector":   conventions.selectsObjects,
		"dry-run":    conventions.writesToCluster,
	}
	for name, isRequired := range isRequiredByFlag {
		if isRequired && verb.Flags().Lookup(name) == nil {
			problems = append(problems, fmt.Errorf("the flag --%s is missing", name))
		}
	}
	if dryRun := verb.Flags().Lookup("dry-run"); dryRun != nil {
		problems = append(problems, dryRun.Value.Set("client"), dryRun.Value.Set("server"), dryRun.Value.Set("none"))
	}
	return errors.Join(problems...)
}

// runPlugin returns the standard output of a command line that must succeed. environment has NAME=VALUE entries.
func runPlugin(c *harness.Cluster, commandLine string, environment ...string) string {
	command := c.NewCommand(harness.BinaryPath("kubectl-berth"), strings.Fields(commandLine)...)
	command.Env = append(command.Env, environment...)
	output, err := command.Output()
	if exitErr, hasExited := errors.AsType[*exec.ExitError](err); hasExited {
		err = fmt.Errorf("running %q: %w: %s%s", commandLine, err, output, exitErr.Stderr)
	}
	c.RequireNoError(err)
	return string(output)
}

func testStructuredFormats(c *harness.Cluster, commandLine, schemaName string) {
	schemaPath := filepath.Join(harness.RepositoryRoot(), "docs/reference/cli-output.schema.json")
	schema, err := jsonschema.NewCompiler().Compile(schemaPath + "#/$defs/" + schemaName)
	c.RequireNoError(err)
	convertedYAML, err := yaml.YAMLToJSON([]byte(runPlugin(c, commandLine+" -o yaml")))
	c.RequireNoError(err)
	for _, encoded := range [][]byte{[]byte(runPlugin(c, commandLine+" -o json")), convertedYAML} {
		document, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
		c.RequireNoError(err)
		c.RequireNoError(schema.Validate(document))
	}
	c.RequireNoError(
		checkMatches(runPlugin(c, commandLine+" -o jsonpath={.apiVersion}"), `^(v1|report\.berth\.sh/v1alpha1)$`),
		checkMatches(runPlugin(c, commandLine+" -o name"), `^([a-z.]+/\S+\n)+$`))
}

func testTextFormat(c *harness.Cluster, commandLine string, conventions verbConventions) {
	wideOutput := runPlugin(c, commandLine+" -o wide", "LC_ALL=C")
	if strings.ContainsFunc(wideOutput, func(character rune) bool { return character > unicode.MaxASCII }) {
		c.T().Errorf("the output of %q in the C locale is not ASCII:\n%s", commandLine, wideOutput)
	}
	if conventions.writesToCluster && !strings.HasPrefix(commandLine, "repack") {
		// As in kubectl, the line about a changed object is never wrapped.
		return
	}
	for line := range strings.Lines(runPlugin(c, commandLine, fmt.Sprintf("COLUMNS=%d", narrowWidth))) {
		if utf8.RuneCountInString(strings.TrimSuffix(line, "\n")) > narrowWidth {
			c.T().Errorf("a line of %q exceeds %d columns: %q", commandLine, narrowWidth, line)
		}
	}
	if !conventions.printsTable {
		return
	}
	header, _, _ := strings.Cut(wideOutput, " ")
	rows := runPlugin(c, commandLine+" --no-headers")
	if rows == "" || strings.Contains(rows, header) || strings.Contains(rows, "\n\n") {
		c.T().Errorf("the output of %q with --no-headers is not only rows:\n%s", commandLine, rows)
	}
	if size := regexp.MustCompile(`\d{4,}(\.\d)?[KMG]i`).FindString(rows); size != "" {
		c.T().Errorf("the table of %q has the size %s, expected the next larger unit", commandLine, size)
	}
}

func checkMatches(text, pattern string) error {
	if !regexp.MustCompile(pattern).MatchString(text) {
		return fmt.Errorf("%q does not match %s", text, pattern)
	}
	return nil
}
