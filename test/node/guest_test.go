//go:build node

package node

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	// The guest's network contains controlplane.ServiceIP, for which the API server's certificate is valid. The guest
	// can reach nothing else.
	guestSubnet = "10.96.0.0/24"

	// guestTimeout limits the boot and each script. Emulation on a busy machine is slow.
	guestTimeout = 5 * time.Minute
	// exitStatusPrefix starts the line that ends each reply of testdata/guest/opt/test/serve-scripts.
	exitStatusPrefix = "script exit status "

	// guestRuntimesFormat extends containerdConfigFormat, and takes whether the systemd cgroup driver is used. The kubelet
	// gets its driver from the runtime.
	guestRuntimesFormat = `[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc]
runtime_type = 'io.containerd.runc.v2'
options = {BinaryName = '/usr/sbin/runc', SystemdCgroup = %[1]t}
[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.crun]
runtime_type = 'io.containerd.runc.v2'
options = {BinaryName = '/usr/bin/crun', SystemdCgroup = %[1]t}
`
)

// cgroupDriver is the way in which the kubelet and the runtime create cgroups.
type cgroupDriver string

const (
	driverCgroupfs cgroupDriver = "cgroupfs"
	driverSystemd  cgroupDriver = "systemd"
)

// guest is a virtual machine that runs systemd, containerd, the kubelet and the agent on the test kernel. It is the only
// node of a control plane that runs on the host, where it is not slowed by emulation.
type guest struct {
	driver cgroupDriver
	// scripts and replies are the two directions of the guest's second serial port.
	scripts     io.Writer
	replies     *os.File
	replyReader *bufio.Reader
}

// startGuest starts a control plane and its node.
func startGuest(t *testing.T, driver cgroupDriver) (*testNode, *guest) {
	kernelDir := os.Getenv("BERTH_KERNEL_DIR")
	if kernelDir == "" {
		t.Fatal("BERTH_KERNEL_DIR is not set; run `make test-kernel-node`")
	}
	n := &testNode{Cluster: startControlPlane(t), t: t, host: fakehost.NewInDirectory(t, t.TempDir())}
	n.writeGuestFiles(kernelDir, driver)
	g := n.bootGuest(kernelDir, driver)
	g.run(n, "systemctl start containerd")
	g.run(n, "ctr --namespace=k8s.io images import --local /opt/test/image.tar")
	g.run(n, "systemctl start kubelet berth-agent")
	return n, g
}

// writeGuestFiles fills n.host with the files that the guest has in addition to Debian's.
func (n *testNode) writeGuestFiles(kernelDir string, driver cgroupDriver) {
	n.RequireNoError(os.CopyFS(n.host.Root, os.DirFS("testdata/guest")))
	n.host.SetIntelGPUs(newIntelCards()[0])
	n.host.WriteFile(kubeletConfigPath, kubeletConfig+"localStorageCapacityIsolation: false\n")
	n.host.WriteFile("etc/containerd/config.toml",
		fmt.Sprintf(containerdConfigFormat, validatorDisabled)+fmt.Sprintf(guestRuntimesFormat, driver == driverSystemd))
	n.host.WriteFile("opt/test/image.tar", string(buildTestImage(n.t, filepath.Join(kernelDir, "root/usr/bin/busybox"), nil)))

	binaryPaths := []string{harness.BinaryPath("kubelet"), harness.BinaryPath(sandbox.Agent)}
	for _, name := range []string{"containerd", "containerd-shim-runc-v2", "ctr"} {
		binaryPath, err := exec.LookPath(name)
		n.RequireNoError(err)
		binaryPaths = append(binaryPaths, binaryPath)
	}
	for _, binaryPath := range binaryPaths {
		content, err := os.ReadFile(binaryPath)
		n.RequireNoError(err)
		n.host.WriteFile("usr/local/bin/"+filepath.Base(binaryPath), string(content))
	}

	agentConfig, err := n.NewServiceAccountConfig(n.Context(), sandbox.Agent)
	n.RequireNoError(err)
	for name, config := range map[string]*rest.Config{"agent": agentConfig, "kubelet": rest.CopyConfig(n.AdminConfig)} {
		config.Host = "https://" + controlplane.ServiceIP
		n.RequireNoError(controlplane.WriteKubeconfig(config, n.host.Path("etc", name+".kubeconfig")))
	}
}

// bootGuest starts QEMU until the test ends, and waits until the guest accepts scripts.
func (n *testNode) bootGuest(kernelDir string, driver cgroupDriver) *guest {
	apiServerURL, err := url.Parse(n.AdminConfig.Host)
	n.RequireNoError(err)
	debianRoot := filepath.Join(kernelDir, "root") + "/"
	forwardCommand := fmt.Sprintf("%susr/bin/busybox nc %s %s", debianRoot, apiServerURL.Hostname(), apiServerURL.Port())
	consolePath := filepath.Join(n.Dir, "console.log")
	qemu := exec.Command(filepath.Join(harness.RepositoryRoot(), "hack/boot-test-kernel.sh"),
		kernelDir, filepath.Join(kernelDir, "initrd"), "systemd.unit=serve-scripts.service systemd.log_target=console",
		"-m", "2048", "-smp", "2",
		"-serial", "file:"+consolePath,
		"-chardev", "stdio,id=scripts,signal=off", "-serial", "chardev:scripts",
		"-virtfs", "local,mount_tag=debian,security_model=none,readonly=on,path="+debianRoot,
		"-virtfs", "local,mount_tag=files,security_model=none,readonly=on,path="+n.host.Root,
		"-netdev", fmt.Sprintf("user,id=api,restrict=on,net=%s,guestfwd=tcp:%s:443-cmd:%s", guestSubnet, controlplane.ServiceIP, forwardCommand),
		"-device", "virtio-net-pci,netdev=api,romfile=",
	)
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	scripts, err := qemu.StdinPipe()
	n.RequireNoError(err)
	replies, qemuStdout, err := os.Pipe()
	n.RequireNoError(err)
	qemu.Stdout = qemuStdout
	qemu.Stderr = os.Stderr
	n.RequireNoError(qemu.Start())
	n.RequireNoError(qemuStdout.Close())

	g := &guest{driver: driver, scripts: scripts, replies: replies, replyReader: bufio.NewReader(replies)}
	n.t.Cleanup(func() {
		if n.t.Failed() {
			logs, logsErr := g.tryRun("tail -n 30 /var/log/*.log")
			console, consoleErr := os.ReadFile(consolePath)
			n.t.Logf("console:\n%s\nlogs:\n%s\nerrors: %v", console, logs, errors.Join(logsErr, consoleErr))
		}
		// QEMU may have exited already, and otherwise exits with the signal.
		_ = qemu.Process.Kill()
		_ = qemu.Wait()
		RequireNoError(n.t, replies.Close())
	})
	_, err = g.readReply()
	n.RequireNoError(err)
	return g
}

// run runs a shell script in the guest, and returns its combined output. An error fails the test of n.
func (g *guest) run(n *testNode, script string) string {
	n.t.Helper()
	output, err := g.tryRun(script)
	n.RequireNoError(err)
	return output
}

// tryRun runs a shell script in the guest, and returns its combined output. The script ends at its first error.
func (g *guest) tryRun(script string) (string, error) {
	if _, err := fmt.Fprintln(g.scripts, base64.StdEncoding.EncodeToString([]byte(script))); err != nil {
		return "", fmt.Errorf("sending %q to the guest: %w", script, err)
	}
	output, err := g.readReply()
	if err != nil {
		return "", fmt.Errorf("running %q in the guest: %w: %s", script, err, output)
	}
	return output, nil
}

func (g *guest) readReply() (string, error) {
	if err := g.replies.SetReadDeadline(time.Now().Add(guestTimeout)); err != nil {
		return "", err
	}
	var output strings.Builder
	for {
		line, err := g.replyReader.ReadString('\n')
		if err != nil {
			return output.String(), fmt.Errorf("reading the guest's serial port: %w", err)
		}
		exitStatus, isLastLine := strings.CutPrefix(strings.TrimSpace(line), exitStatusPrefix)
		if isLastLine {
			return strings.TrimSpace(output.String()), CheckValue("the exit status", exitStatus, "0")
		}
		output.WriteString(line)
	}
}
