package createworker_test

import (
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/berth-sh/berth/pkg/cli/createworker"
	. "github.com/berth-sh/berth/test/fixture"
)

// Every case is a client dry run, which sends no request. test/integration covers the objects and the token.
func TestArgumentsAreValidated(t *testing.T) {
	testCases := map[string]string{
		"desk --job-namespaces=lab --secrets=lab/token": "",
		"desk":                                           `"job-namespaces" not set`,
		"My-PC --job-namespaces=lab":                     `the worker name "My-PC" is invalid`,
		"desk --job-namespaces=lab,":                     `the Job namespace "" is invalid`,
		"desk --job-namespaces=berth-system":             "is Berth's own",
		"desk --job-namespaces=lab --secrets=token":      "expected NAMESPACE/NAME",
		"desk --job-namespaces=lab --secrets=lab/":       "has an invalid name",
		"desk --job-namespaces=lab --secrets=ml/token":   "not in one of the Job namespaces",
		"desk --job-namespaces=lab --duration=1m":        "below the minimum of 10m",
		"desk --job-namespaces=lab --worker-server=host": "--worker-server is",
	}
	overrides := &clientcmd.ConfigOverrides{ClusterInfo: clientcmdapi.Cluster{Server: "https://api.invalid"}}
	for commandLine, expectedError := range testCases {
		t.Run(commandLine, func(t *testing.T) {
			configFlags := genericclioptions.NewTestConfigFlags().WithClientConfig(clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, overrides))
			streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
			cmd := createworker.NewCommand(configFlags, streams)
			cmd.SilenceUsage, cmd.SilenceErrors = true, true
			cmd.SetArgs(append(strings.Fields(commandLine), "--dry-run"))

			err := cmd.ExecuteContext(t.Context())

			RequireNoError(t, CheckValue("standard output", stdout.String(), ""))
			if expectedError != "" {
				RequireNoError(t, CheckErrorContains(err, expectedError))
				return
			}
			RequireNoError(t, err, CheckContains(stderr.String(), "gpuworker.berth.sh/desk configured (dry run)"))
		})
	}
}
