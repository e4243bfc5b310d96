//go:build node

package node

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	releaseNamespace = "gpu-sharing"

	podNetworkConfig = `{
	"cniVersion": "1.0.0",
	"name": "pods",
	"plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "198.19.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]
}`
)

// TestInstall builds the image, and installs, upgrades and uninstalls the chart as the README describes.
func TestInstall(t *testing.T) {
	n := startTestNode(t, func(options *sandbox.Options) {
		options.KubernetesOnly = true
	})
	cards := newIntelCards()
	n.host.SetIntelGPUs(cards...)
	n.RequireNoError(os.MkdirAll("/run/cni", 0o755))
	n.RequireNoError(os.WriteFile("/run/cni/pods.conflist", []byte(podNetworkConfig), 0o600))
	n.serveKubernetesService()
	n.importBerthImage()

	n.deployChart("install", "--create-namespace")
	n.WaitForCardCondition(b580Card, v1alpha1.ConditionReady, "True")
	n.WaitForOutput("berth doctor", "has a leader in namespace "+releaseNamespace, "2 of 2 accept new pods")
	n.CreatePods(newRunnablePod("llm", "vram=12Gi", WithSchedulerName("")))
	n.waitForGrantedDevices(cards, "llm")
	checkComponentMetrics(n)

	oldContainerID := n.formatContainerIDs("llm")
	n.deployChart("upgrade",
		"--values", filepath.Join(harness.ChartPath(), "presets", "one-node.yaml"),
		"--set=scheduler.config.parallelism=4,agent.stateDir=/var/lib/berth")
	n.CreateAndWaitForRunning(newRunnablePod("after-upgrade", "vram=2Gi"))
	n.waitForGrantedDevices(cards, "llm", "after-upgrade")

	// A pod without a GPU starts while all of Berth is down.
	for _, deployment := range []string{sandbox.Scheduler, sandbox.Controller} {
		n.RunKubectl("scale", "deployment", deployment, "-n", releaseNamespace, "--replicas=0")
	}
	n.RunKubectl("delete", "daemonset", sandbox.Agent, "-n", releaseNamespace)
	n.WaitForOutput("get pods -n "+releaseNamespace, "No resources found")
	n.CreateAndWaitForRunning(newRunnablePod("without-berth", "", WithSchedulerName("")))

	n.RunHelm("uninstall", "berth", "--namespace", releaseNamespace)
	n.RequireEqual("container ID of the first tenant", n.formatContainerIDs("llm"), oldContainerID)
	n.RunKubectl("delete", "pods", "--all")
}

// deployChart runs `helm install` or `helm upgrade` with the local image and the fake host, and waits for the pods.
func (n *testNode) deployChart(command string, extraFlags ...string) {
	n.t.Helper()
	args := []string{
		command, "berth", harness.ChartPath(),
		"--namespace", releaseNamespace,
		"--wait", "--timeout=4m",
		"--set=image.repository=localhost/berth,image.tag=test,image.pullPolicy=Never",
		"--set=agent.extraArgs={--host-root=/host" + n.host.Root + "}",
	}
	if _, err := n.TryHelm(append(args, extraFlags...)...); err != nil {
		n.t.Fatal(err, n.RunKubectl("describe", "pods", "-n", releaseNamespace))
	}
}

// checkComponentMetrics checks that each of Berth's pods serves metrics only to an authorized reader, and has not
// restarted.
func checkComponentMetrics(n *testNode) {
	readerToken := n.CreateToken("prometheus", "berth-metrics-reader")
	unauthorizedToken := n.CreateToken("unauthorized", "")
	var exposition strings.Builder
	for _, pod := range n.ListPods(client.InNamespace(releaseNamespace)) {
		address := pod.Status.PodIP + ":8443"
		n.RequireContains(n.ScrapeMetrics(address, unauthorizedToken), "403")
		if response := n.ScrapeMetrics(address, ""); !strings.HasPrefix(response, "40") {
			n.t.Fatalf("pod %s answered an anonymous request with %q, expected status 401 or 403", pod.Name, response)
		}
		n.RequireEqual("restart count of "+pod.Name, pod.Status.ContainerStatuses[0].RestartCount, 0)
		exposition.WriteString(n.ScrapeMetrics(address, readerToken))
	}
	n.RequireContains(exposition.String(),
		`berth_agent_card_healthy{card="`+b60Card+`"} 1`,
		"berth_card_ready{",
		`berth_scheduler_holders{standing="bound"} 1`)
}

// serveKubernetesService forwards connections from the address of the Service "kubernetes" to the API server, as
// kube-proxy would.
func (n *testNode) serveKubernetesService() {
	apiServerURL, err := url.Parse(n.AdminConfig.Host)
	n.RequireNoError(err)
	n.RequireNoError(exec.Command("ip", "addr", "add", controlplane.ServiceIP+"/32", "dev", "lo").Run())
	listener, err := net.Listen("tcp", controlplane.ServiceIP+":443")
	n.RequireNoError(err)
	n.t.Cleanup(func() {
		_ = listener.Close()
	})
	go forwardConnections(listener, apiServerURL.Host)
	n.ApplyManifests(fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: kubernetes}
spec: {clusterIP: %s, ports: [{name: https, port: 443}]}`, controlplane.ServiceIP))
}

// forwardConnections proxies TCP connections to targetAddress until listener is closed.
func forwardConnections(listener net.Listener, targetAddress string) {
	for {
		downstream, err := listener.Accept()
		if err != nil {
			return
		}
		upstream, err := net.Dial("tcp", targetAddress)
		if err != nil {
			_ = downstream.Close()
			continue
		}
		go copyAndClose(upstream, downstream)
		go copyAndClose(downstream, upstream)
	}
}

func copyAndClose(destination, source net.Conn) {
	_, _ = io.Copy(destination, source)
	_ = destination.Close()
}
