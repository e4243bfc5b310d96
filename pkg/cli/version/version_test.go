package version_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/version"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func newAgentPod(name, image string) *corev1.Pod {
	pod := fixture.NewPod(name, "cpu=1")
	pod.Labels = map[string]string{"app.kubernetes.io/name": "berth", "app.kubernetes.io/component": "agent"}
	pod.Spec.Containers = []corev1.Container{{Name: "proxy", Image: "envoy"}, {Name: "agent", Image: image}}
	return pod
}

func TestVersion(t *testing.T) {
	clientLine := "Client Version: " + version.GetClientVersion()
	testCases := map[string]struct {
		args              []string
		forbiddenResource string
		expectedLines     []string
		expectedStderr    string
	}{
		"during an upgrade": {expectedLines: []string{
			clientLine, "Server Version: v0.2.0", "agent: berth:v0.1.0 (2 pods)", "agent: berth:v0.2.0 (1 pod)", "Kubernetes Version: v1.37.3",
		}},
		"only the client": {args: []string{"--client"}, expectedLines: []string{clientLine}},
		"structured": {
			args:          []string{"-o", "jsonpath={.kind} {.serverVersion} {.kubernetesVersion}"},
			expectedLines: []string{"VersionReport v0.2.0 v1.37.3"},
		},
		"no permission": {
			forbiddenResource: "priorityclasses",
			expectedLines:     []string{clientLine, "Server Version: unknown", "Kubernetes Version: v1.37.3"},
			expectedStderr:    "Warning: reading the version of Berth",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580]}]")
			cluster.SetServerVersion("v1.37.3")
			cluster.Add(
				&schedulingv1.PriorityClass{Name: "berth-reservation", Labels: map[string]string{"app.kubernetes.io/version": "v0.2.0"}},
				newAgentPod("a", "berth:v0.1.0"), newAgentPod("b", "berth:v0.2.0"), newAgentPod("c", "berth:v0.1.0"))
			if testCase.forbiddenResource != "" {
				cluster.Forbid(testCase.forbiddenResource)
			}

			result := clitest.NewFactory(cluster.Clients()).Execute(t, version.NewCommand, testCase.args...)

			fixture.RequireNoError(t, result.Err, fixture.CheckContains(result.Stderr, testCase.expectedStderr))
			if diff := cmp.Diff(testCase.expectedLines, clitest.SplitLines(result.Stdout)); diff != "" {
				t.Errorf("unexpected output (-expected +actual):\n%s", diff)
			}
		})
	}
}
