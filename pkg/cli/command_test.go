package cli_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-sh/berth/pkg/cli"
	"github.com/berth-sh/berth/test/fixture"
)

// The verbs and their flags are a public interface.
func TestVerbsAndFlags(t *testing.T) {
	expected := map[string][]string{
		"cards":   {"all", "all-namespaces,A", "by", "no-headers", "output,o", "selector,l", "sort-by", "watch,w"},
		"convert": {"card-reserved", "card-vram", "fail-on-unconverted", "filename,f", "in-place,i", "local", "recursive,R", "shared", "vram", "vram-min"},
		"cordon":  {"dry-run", "no-headers", "output,o", "selector,l"},
		"create-worker": {
			"berth-namespace", "dry-run", "duration", "job-namespaces", "secrets", "worker-server",
		},
		"doctor":  {"no-headers", "output,o"},
		"drain":   {"dry-run", "force", "grace-period", "no-headers", "output,o", "selector,l", "timeout"},
		"explain": {"all", "all-namespaces,A", "no-headers", "output,o", "selector,l", "watch,w"},
		"plan": {
			"catalog", "export-fleet", "fail-on-unschedulable", "filename,f", "fleet", "kustomize,k", "load", "mix", "no-headers", "output,o",
			"pool", "recursive,R", "selector,l", "sort-by",
		},
		"recommend": {"all-namespaces,A", "filename,f", "in-place,i", "no-headers", "output,o", "recursive,R", "selector,l", "sort-by", "watch,w"},
		"release":   {"dry-run", "no-headers", "output,o", "selector,l"},
		"repack":    {"all-namespaces,A", "apply", "dry-run", "max-restarts", "no-headers", "output,o", "selector,l"},
		"resize":    {"container,c", "dry-run", "no-headers", "output,o", "reset", "selector,l", "timeout", "wait"},
		"top":       {"all-namespaces,A", "no-headers", "output,o", "selector,l", "sort-by", "watch,w"},
		"ui":        {"address"},
		"uncordon":  {"dry-run", "no-headers", "output,o", "selector,l"},
		"usage":     {"all-namespaces,A", "by", "month", "no-headers", "output,o", "selector,l", "since", "sort-by", "until", "watch,w"},
		"version":   {"client", "no-headers", "output,o"},
	}

	actual := map[string][]string{}
	for _, verb := range cli.NewCommand(genericiooptions.NewTestIOStreamsDiscard()).Commands() {
		var flagNames []string
		verb.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			flagNames = append(flagNames, strings.TrimSuffix(flag.Name+","+flag.Shorthand, ","))
		})
		actual[verb.Name()] = flagNames
	}

	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("unexpected verbs or flags (-expected +actual):\n%s", diff)
	}
}

func TestOfflineVerbsNeedNoKubeconfig(t *testing.T) {
	directory := t.TempDir()
	t.Setenv("KUBECONFIG", filepath.Join(directory, "absent"))
	fleetPath := filepath.Join(directory, "fleet.yaml")
	podPath := filepath.Join(directory, "pod.yaml")
	const podYAML = "{apiVersion: v1, kind: Pod, metadata: {name: p}, " +
		"spec: {containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]}}"
	fixture.RequireNoError(t,
		os.WriteFile(fleetPath, []byte("nodes: [{name: arc, cards: [arc-b580]}]"), 0o600),
		os.WriteFile(podPath, []byte(podYAML), 0o600))

	testCases := map[string]struct {
		args           []string
		expectedPhrase string
	}{
		"plan":    {args: []string{"plan", "--fleet", fleetPath, "-f", podPath}, expectedPhrase: "0 of 1 pod placed. On 1 card"},
		"convert": {args: []string{"convert", "-f", podPath}, expectedPhrase: "berth.sh/gpu: 1"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			streams, _, stdout, _ := genericiooptions.NewTestIOStreams()
			cmd := cli.NewCommand(streams)
			cmd.SetArgs(testCase.args)

			fixture.RequireNoError(t, cmd.ExecuteContext(t.Context()))

			fixture.RequireNoError(t, fixture.CheckContains(stdout.String(), testCase.expectedPhrase))
		})
	}
}

func TestPrintErrorEscapesInput(t *testing.T) {
	var output strings.Builder
	cli.PrintError(&output, errors.Join(errors.New("first"), fmt.Errorf("pod/%s: invalid", "a\x1b[2J\nb\u202e")))
	fixture.RequireNoError(t, fixture.CheckEqual(output.String(), "error: first\nerror: pod/a^[[2J b\\u202e: invalid\n"))
}
