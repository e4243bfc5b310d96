//go:build node

package node

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
	"github.com/berth-sh/berth/pkg/sandbox/process"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	nodeName = "node1"

	// The keys of testNode.daemons.
	agentDaemon      = "agent"
	containerdDaemon = "containerd"
	kubeletDaemon    = "kubelet"

	// containerdConfigFormat takes whether NRI's default validator is enabled. restrict_oom_score_adj is set because
	// root cannot lower an OOM score without CAP_SYS_RESOURCE.
	containerdConfigFormat = `version = 3
[plugins.'io.containerd.internal.v1.opt']
path = '/run/opt'
[plugins.'io.containerd.cri.v1.images'.pinned_images]
sandbox = '` + testImageName + `'
[plugins.'io.containerd.cri.v1.runtime']
restrict_oom_score_adj = true
cni.conf_dir = '/run/cni'
cni.bin_dirs = ['/usr/lib/cni']
[plugins.'io.containerd.nri.v1.nri'.default_validator]
enable = %t
`
	kubeletConfigPath = "etc/kubelet.yaml"
	kubeletConfig     = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
enableServer: false
healthzPort: 0
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
makeIPTablesUtilChains: false
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volumeplugins
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
crashLoopBackOff: {maxContainerRestartPeriod: 1s}
syncFrequency: 2s
`
)

// validatorSetting says whether containerd runs NRI's default validator, which blocks a container whose required
// plugin is not connected.
type validatorSetting bool

const (
	validatorEnabled  validatorSetting = true
	validatorDisabled validatorSetting = false
)

// testNode is the only node of a sandbox that has no simulated ones.
type testNode struct {
	*harness.Cluster
	t *testing.T
	// host is the root file system that the agent sees.
	host    *fakehost.Host
	daemons map[string]*process.Process
}

// startTestNode starts a control plane, containerd and the kubelet. It does not start the agent.
func startTestNode(t *testing.T, options ...harness.Option) *testNode {
	if os.Getenv("BERTH_NODE_SCRATCH") == "" {
		t.Fatal("BERTH_NODE_SCRATCH is not set; run `make test-node`")
	}
	host := fakehost.NewInDirectory(t, "/var/lib/host")
	n := &testNode{
		Cluster: startControlPlane(t, options...),
		t:       t,
		host:    host,
		daemons: map[string]*process.Process{},
	}
	// The agent shares these directories with the runtime, while its /sys and /dev are fake.
	n.bindMountIntoHost("/run")
	n.bindMountIntoHost("/usr/local/bin")
	n.host.WriteFile(kubeletConfigPath, kubeletConfig)
	t.Cleanup(func() {
		for name, running := range n.daemons {
			running.Kill()
			if t.Failed() {
				t.Logf("end of the %s log:\n%s", name, running.ReadLogTail())
			}
		}
	})
	n.startContainerd(validatorDisabled)
	n.importTestImage(nil)
	n.startKubelet()
	return n
}

// startControlPlane starts a sandbox that has no nodes.
func startControlPlane(t *testing.T, options ...harness.Option) *harness.Cluster {
	removeSimulatedNodes := func(options *sandbox.Options) {
		options.Fleet = nil
	}
	return harness.StartCluster(t, "nodes: [{name: none}]", append(options, removeSimulatedNodes)...)
}

// forSubtest returns a testNode for the same node that reports failures to the subtest t.
func (n *testNode) forSubtest(t *testing.T) *testNode {
	subtestNode := *n
	subtestNode.Cluster = n.ForSubtest(t)
	subtestNode.t = t
	return &subtestNode
}

// runStep runs a subtest. Each step builds on the previous ones, so a failure ends the test.
func (n *testNode) runStep(name string, step func(n *testNode)) {
	passed := n.t.Run(name, func(t *testing.T) {
		step(n.forSubtest(t))
	})
	if !passed {
		n.t.FailNow()
	}
}

// bindMountIntoHost makes a real directory visible at the same path under the fake host's root.
func (n *testNode) bindMountIntoHost(dir string) {
	n.RequireNoError(os.MkdirAll(n.host.Path(dir), 0o755))
	n.RequireNoError(unix.Mount(dir, n.host.Path(dir), "", unix.MS_BIND, ""))
}

func (n *testNode) startDaemon(name, binaryPath string, args ...string) {
	n.t.Helper()
	runner := process.Runner{BinDir: filepath.Dir(binaryPath), Dir: n.Dir}
	running, err := runner.Start(filepath.Base(binaryPath), args...)
	n.RequireNoError(err)
	n.daemons[name] = running
}

func (n *testNode) killDaemons(names ...string) {
	for _, name := range names {
		n.daemons[name].Kill()
	}
}

func (n *testNode) startContainerd(validator validatorSetting) {
	const configPath = "etc/containerd/config.toml"
	n.host.WriteFile(configPath, fmt.Sprintf(containerdConfigFormat, validator))
	binaryPath, err := exec.LookPath("containerd")
	n.RequireNoError(err)
	n.startDaemon(containerdDaemon, binaryPath, "--config", n.host.Path(configPath))
	n.WaitUntil(func() error {
		_, err := runCtr(nil, "version")
		return err
	})
}

func (n *testNode) startKubelet() {
	n.startDaemon(kubeletDaemon, harness.BinaryPath("kubelet"),
		"--config", n.host.Path(kubeletConfigPath), "--kubeconfig", n.Kubeconfig, "--node-ip=198.18.0.1")
}

// startAgent starts the berth-agent in bin/ on the fake host.
func (n *testNode) startAgent() {
	n.startAgentBinary(n.host.Root, harness.BinaryPath(sandbox.Agent))
}

// startAgentBinary starts a binary that takes berth-agent's flags after leadingArgs.
func (n *testNode) startAgentBinary(hostRoot, binaryPath string, leadingArgs ...string) {
	config, err := n.NewServiceAccountConfig(n.Context(), sandbox.Agent)
	n.RequireNoError(err)
	kubeconfigPath := n.host.Path("etc/agent.kubeconfig")
	n.RequireNoError(controlplane.WriteKubeconfig(config, kubeconfigPath))
	flags := []string{"--node", nodeName, "--host-root", hostRoot, "--kubeconfig", kubeconfigPath, "--period=1s"}
	n.startDaemon(agentDaemon, binaryPath, slices.Concat(leadingArgs, flags)...)
}

// reboot kills every process of the node, and starts containerd and the kubelet again. It does not start the agent.
func (n *testNode) reboot(validator validatorSetting) {
	n.killDaemons(agentDaemon, kubeletDaemon)
	taskIDs, err := runCtr(nil, "tasks", "list", "--quiet")
	n.RequireNoError(err)
	for taskID := range strings.FieldsSeq(taskIDs) {
		// The runtime may remove the task first.
		_, _ = runCtr(nil, "tasks", "kill", "--all", "--signal=KILL", taskID)
	}
	n.WaitUntil(func() error {
		remainingIDs, err := runCtr(nil, "tasks", "list", "--quiet")
		n.RequireNoError(err)
		return CheckValue("remaining tasks", remainingIDs, "")
	})
	n.killDaemons(containerdDaemon)
	n.host.RemoveAll("run/berth")
	n.host.RemoveAll("run/cdi")
	n.host.Reboot()
	n.startContainerd(validator)
	n.startKubelet()
}
