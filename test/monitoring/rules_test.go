//go:build monitoring

package monitoring

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const ruleTestsPath = "testdata/rules_test.yaml"

type rule struct {
	Alert  string
	Record string
	Expr   string
}

type ruleFile struct {
	Groups []struct{ Rules []rule }
}

// getToolPath returns the path of prometheus or promtool, which `make test-monitoring` unpacks from Debian's package.
func getToolPath(name string) string {
	return harness.BinaryPath(filepath.Join("prometheus-bookworm", "usr", "bin", name))
}

func listRulePaths() []string {
	return []string{filepath.Join(harness.ChartPath(), "files", "alerts.yaml"), filepath.Join(harness.ChartPath(), "files", "recording-rules.yaml")}
}

func readFile(t testing.TB, path string) []byte {
	content, err := os.ReadFile(path)
	fixture.RequireNoError(t, err)
	return content
}

func parseRules(t testing.TB, content []byte) []rule {
	var file ruleFile
	fixture.RequireNoError(t, yaml.Unmarshal(content, &file))
	var rules []rule
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}

func listShippedRules(t testing.TB) []rule {
	var rules []rule
	for _, path := range listRulePaths() {
		rules = append(rules, parseRules(t, readFile(t, path))...)
	}
	return rules
}

func runTool(t *testing.T, path string, args ...string) []byte {
	output, err := exec.CommandContext(t.Context(), path, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", filepath.Base(path), args, err, output)
	}
	return output
}

func TestRulesWithPromtool(t *testing.T) {
	t.Parallel()
	runTool(t, getToolPath("promtool"), append([]string{"check", "rules", "--lint-fatal"}, listRulePaths()...)...)
	runTool(t, getToolPath("promtool"), "test", "rules", ruleTestsPath)

	ruleTests := string(readFile(t, ruleTestsPath))
	for _, shipped := range listShippedRules(t) {
		if err := fixture.CheckContains(ruleTests, shipped.Alert+shipped.Record); err != nil {
			t.Errorf("%s has no test of the rule %s", ruleTestsPath, shipped.Alert+shipped.Record)
		}
	}
}

func TestChartShipsEveryRule(t *testing.T) {
	t.Parallel()
	helmPath, _ := harness.FindTool(t, "helm")
	manifests := runTool(t, harness.BinaryPath(helmPath), "template", "berth", harness.ChartPath(),
		"--kube-version=1.34.0", "--set=monitoring.prometheus=true", "--show-only=templates/metrics.yaml")

	var rendered []rule
	for document := range bytes.SplitSeq(manifests, []byte("\n---\n")) {
		var object struct{ Spec json.RawMessage }
		fixture.RequireNoError(t, yaml.Unmarshal(document, &object))
		rendered = append(rendered, parseRules(t, object.Spec)...)
	}
	if diff := cmp.Diff(listShippedRules(t), rendered); diff != "" {
		t.Errorf("unexpected rules in the PrometheusRule (-files +rendered):\n%s", diff)
	}
}
