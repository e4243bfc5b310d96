//go:build upgrade

package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/process"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// replaceableProgramFormat is a script that runs the released build of a program until that exits, and then the current
// build with the same arguments. The sandbox therefore sees one process. The format takes the paths of the two builds.
const replaceableProgramFormat = `#!/bin/sh
setpriv --pdeathsig KILL %q "$@" &
echo $! >"$0.pid"
wait
exec %q "$@"
`

// releasedSandbox is a running berth-sandbox of the last release, with that release's manifests, scheduler, controller
// and agents.
type releasedSandbox struct {
	t              *testing.T
	client         client.Client
	binDir         string
	kubeconfigPath string
}

func getReleasedCommit(t *testing.T) string {
	commit := os.Getenv("BERTH_RELEASED_COMMIT")
	if commit == "" {
		t.Fatal("BERTH_RELEASED_COMMIT is not set; run `make test-upgrade`")
	}
	return commit
}

func startReleasedSandbox(t *testing.T, fleetYAML string) *releasedSandbox {
	log.SetLogger(logr.Discard())
	releasedDir := harness.BinaryPath("released-" + getReleasedCommit(t))
	s := &releasedSandbox{t: t, binDir: t.TempDir(), kubeconfigPath: filepath.Join(t.TempDir(), "kubeconfig")}
	for _, name := range []string{"etcd", sandbox.APIServer, sandbox.ControllerManager} {
		RequireNoError(t, os.Symlink(harness.BinaryPath(name), filepath.Join(s.binDir, name)))
	}
	for _, name := range []string{sandbox.Scheduler, sandbox.Controller} {
		script := fmt.Appendf(nil, replaceableProgramFormat, filepath.Join(releasedDir, name), harness.BinaryPath(name))
		RequireNoError(t, os.WriteFile(filepath.Join(s.binDir, name), script, 0o700))
	}
	fleetPath := filepath.Join(t.TempDir(), "fleet.yaml")
	RequireNoError(t, os.WriteFile(fleetPath, []byte(fleetYAML), 0o600))

	runner := process.Runner{BinDir: releasedDir, Dir: t.TempDir()}
	running, err := runner.Start("berth-sandbox", "--fleet="+fleetPath, "--kubeconfig="+s.kubeconfigPath, "--bin-dir="+s.binDir)
	RequireNoError(t, err)
	t.Cleanup(func() {
		running.Stop()
		if t.Failed() {
			t.Logf("end of the berth-sandbox log:\n%s", running.ReadLogTail())
		}
	})
	WaitUntil(t, func() error {
		config, err := clientcmd.BuildConfigFromFlags("", s.kubeconfigPath)
		if err == nil {
			s.client, err = client.New(config, client.Options{Scheme: kube.NewScheme()})
		}
		return err
	})
	return s
}

// tryKubectl runs the current kubectl and plugin with the space-separated arguments in commandLine, in the root of the
// repository.
func (s *releasedSandbox) tryKubectl(commandLine string) (string, error) {
	command := exec.CommandContext(s.t.Context(), harness.BinaryPath("kubectl"), strings.Fields(commandLine)...)
	command.Dir = harness.RepositoryRoot()
	command.Env = []string{"KUBECONFIG=" + s.kubeconfigPath, "PATH=" + harness.BinaryPath(""), "HOME=" + s.binDir}
	output, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("running kubectl %s: %w\n%s", commandLine, err, output)
	}
	return string(output), nil
}

func (s *releasedSandbox) runKubectl(commandLine string) string {
	s.t.Helper()
	output, err := s.tryKubectl(commandLine)
	RequireNoError(s.t, err)
	return output
}

func (s *releasedSandbox) waitForOutput(commandLine string, substrings ...string) {
	s.t.Helper()
	WaitUntil(s.t, func() error {
		output, err := s.tryKubectl(commandLine)
		if err != nil {
			return err
		}
		return CheckContains(output, substrings...)
	})
}

// replaceProgram stops the released scheduler or controller, and waits until the current one holds the Lease.
func (s *releasedSandbox) replaceProgram(name string) {
	getHolder := "get lease " + name + " -n berth-system -o jsonpath={.spec.holderIdentity}"
	oldHolder := s.runKubectl(getHolder)
	content, err := os.ReadFile(filepath.Join(s.binDir, name+".pid"))
	RequireNoError(s.t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(content)))
	RequireNoError(s.t, err)
	RequireNoError(s.t, syscall.Kill(pid, syscall.SIGTERM))

	WaitUntil(s.t, func() error {
		if holder := s.runKubectl(getHolder); holder == "" || holder == oldHolder {
			return fmt.Errorf("the holder of Lease %s is %q, expected the current build", name, holder)
		}
		return nil
	})
}
