package factory

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	. "github.com/berth-sh/berth/test/fixture"
)

const kubeconfigWithoutCurrentContext = `
apiVersion: v1
kind: Config
clusters: [{name: lab, cluster: {server: "https://127.0.0.1:1"}}]
contexts: [{name: lab, context: {cluster: lab, namespace: team-a}}]
`

const kubeconfigWithCurrentContext = kubeconfigWithoutCurrentContext + "current-context: lab\n"

// newConfigFlags returns kubectl's flags, with --kubeconfig set to a file that has the given content.
func newConfigFlags(t *testing.T, kubeconfig string) *genericclioptions.ConfigFlags {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	RequireNoError(t, os.WriteFile(path, []byte(kubeconfig), 0o600))
	configFlags := genericclioptions.NewConfigFlags(false)
	configFlags.KubeConfig = &path
	return configFlags
}

func TestHasCluster(t *testing.T) {
	testCases := map[string]struct {
		kubeconfig  string
		contextFlag string
		serverFlag  string
		expected    bool
	}{
		"current context":      {kubeconfig: kubeconfigWithCurrentContext, expected: true},
		"no current context":   {kubeconfig: kubeconfigWithoutCurrentContext},
		"--context":            {kubeconfig: kubeconfigWithoutCurrentContext, contextFlag: "lab", expected: true},
		"--server":             {serverFlag: "https://127.0.0.1:1", expected: true},
		"empty kubeconfig":     {},
		"malformed kubeconfig": {kubeconfig: "{"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			configFlags := newConfigFlags(t, testCase.kubeconfig)
			configFlags.Context = &testCase.contextFlag
			configFlags.APIServer = &testCase.serverFlag
			RequireNoError(t, CheckEqual(New(configFlags, clock.RealClock{}, printers.Terminal{}).HasCluster(), testCase.expected))
		})
	}
}

func TestNamespace(t *testing.T) {
	testCases := map[string]struct {
		namespaceFlag    string
		expectedName     string
		expectedExplicit bool
	}{
		"from the context": {expectedName: "team-a"},
		"from the flag":    {namespaceFlag: "team-b", expectedName: "team-b", expectedExplicit: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			configFlags := newConfigFlags(t, kubeconfigWithCurrentContext)
			configFlags.Namespace = &testCase.namespaceFlag

			actualName, isExplicit, err := New(configFlags, clock.RealClock{}, printers.Terminal{}).Namespace()

			RequireNoError(t, err,
				CheckValue("namespace", actualName, testCase.expectedName),
				CheckValue("whether the namespace is explicit", isExplicit, testCase.expectedExplicit),
			)
		})
	}
}

func TestNewClientsNamesMalformedKubeconfig(t *testing.T) {
	configFlags := newConfigFlags(t, "{")
	_, err := New(configFlags, clock.RealClock{}, printers.Terminal{}).NewClients()
	RequireNoError(t, CheckErrorContains(err, "loading the kubeconfig", *configFlags.KubeConfig))
}
