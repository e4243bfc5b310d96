package install

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/client-go/rest"

	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	// The test uses neither the default release name nor the default namespace, so that hard-coded names show.
	releaseName      = "gpus"
	releaseNamespace = "gpu-sharing"

	namespacedResources = "roles,rolebindings,serviceaccounts,configmaps,services,pods,daemonsets," +
		"poddisruptionbudgets,resourcequotas"
)

// The steps run in order on one cluster, and the test ends with the first one that fails.
func TestChartLifecycle(t *testing.T) {
	t.Parallel()
	c := startClusterWithoutBerth(t, withCriticalPodQuota(t))
	steps := []struct {
		name string
		run  func(c *harness.Cluster)
	}{
		{name: "invalid values", run: testSchemaRejectsInvalidValues},
		{name: "install in a restricted namespace", run: testInstallInRestrictedNamespace},
		{name: "upgrade to each preset", run: testUpgradeToPresets},
		{name: "upgrade with optional features", run: testUpgradeWithOptionalFeatures},
		{name: "uninstall", run: testUninstallKeepsCRDs},
		{name: "install over kept CRDs", run: testInstallAdoptsCRDs},
	}
	for _, step := range steps {
		passed := t.Run(step.name, func(t *testing.T) {
			step.run(c.ForSubtest(t))
		})
		if !passed {
			return
		}
	}
}

// buildHelmArgs returns the arguments for a helm command that takes the release name and the chart.
func buildHelmArgs(command string, flags ...string) []string {
	return append([]string{command, releaseName, harness.ChartPath(), "--namespace=" + releaseNamespace}, flags...)
}

// waitForUserPolicy checks that the GPUPolicy from testInstallInRestrictedNamespace still exists.
func waitForUserPolicy(c *harness.Cluster) {
	c.T().Helper()
	c.WaitForOutput("get gpupolicy/kept -o jsonpath={.spec.maxTenants}", "3")
}

// waitUntilRemoved waits until no object of the comma-separated resources has "berth" in its name.
func waitUntilRemoved(c *harness.Cluster, resources string) {
	c.T().Helper()
	c.WaitUntil(func() error {
		return CheckNotContains(c.RunKubectl("get", "-A", "-o=name", resources), "berth")
	})
}

func testSchemaRejectsInvalidValues(c *harness.Cluster) {
	expectedFieldsByValue := map[string]string{
		"scheduler.replica=1":        "replica",
		"agent.stateDir=var":         "stateDir",
		"image.pullPolicy=Sometimes": "pullPolicy",
	}
	for value, expectedField := range expectedFieldsByValue {
		_, err := c.TryHelm(buildHelmArgs("install", "--set", value)...)
		c.RequireErrorContains(err, "schema", expectedField)
	}
	_, err := c.TryHelm(buildHelmArgs("install", "--set", "rewriteRequests.sharedSlot.vramMin=8Gi")...)
	c.RequireErrorContains(err, "vramMin is 8Gi, and must not exceed")
}

func testInstallInRestrictedNamespace(c *harness.Cluster) {
	c.RunKubectl("create", "namespace", releaseNamespace)
	c.RunKubectl("label", "namespace", releaseNamespace, "pod-security.kubernetes.io/enforce=restricted")
	c.WaitUntil(func() error {
		return CheckErrorContains(dryRunCriticalPod(c, "system-cluster-critical"), "insufficient quota")
	})

	c.RunHelm(buildHelmArgs("install")...)
	// The pods are created only if they meet the restricted level, and a quota covers their priority class.
	c.WaitForOutput("get deployments -n gpu-sharing -o jsonpath={range.items[*]}{.metadata.name}={.status.replicas},{end}",
		"berth-controller=2,berth-scheduler=2,")
	manifests := c.RunHelm("get", "manifest", releaseName, "--namespace="+releaseNamespace)
	c.RequireNoError(CheckNotContains(manifests, "berth-system"))
	c.WaitForOutput(
		"auth can-i update leases/berth-scheduler -n gpu-sharing --as=system:serviceaccount:gpu-sharing:berth-scheduler", "yes")
	c.RequireNoError(dryRunCriticalPod(c, "system-node-critical"))
	checkFlowSchemas(c)
	if c.HasMutatingAdmissionPolicies() {
		waitUntilMissingSchedulerNameIsAccepted(c)
	} else {
		waitUntilMissingSchedulerNameIsDenied(c)
	}
	// Other pods are admitted although none of Berth's components runs here.
	c.RunKubectl("run", "plain", "--image=test")

	c.RunKubectl("wait", "--for=condition=Established", "crd", "--all")
	c.ApplyManifests("{apiVersion: berth.sh/v1alpha1, kind: GPUPolicy, metadata: {name: kept}, spec: {maxTenants: 3}}")
}

func testUpgradeToPresets(c *harness.Cluster) {
	expectedSpecsByPreset := map[string]string{
		"one-node":     `"replicas":1`,
		"k3s":          "--cri-socket=/run/k3s/",
		"talos":        "--runtime-config=/etc/cri/",
		"gpu-operator": "--nvidia-driver-root=/run/nvidia/driver",
	}
	for preset, expectedSpec := range expectedSpecsByPreset {
		c.RunHelm(buildHelmArgs("upgrade", "--values", filepath.Join(harness.ChartPath(), "presets", preset+".yaml"))...)
		c.WaitForOutput("get deployments,daemonsets -n gpu-sharing -o jsonpath={.items[*].spec}", expectedSpec)
	}
}

func testUpgradeWithOptionalFeatures(c *harness.Cluster) {
	c.RunHelm(buildHelmArgs("upgrade",
		"--set=dedicatedNodes=true,scheduler.serveDefaultProfile=true,agent.nodeSelector.gpu=present",
		"--set=agent.exemptNamespaces={monitoring,tools}")...)
	c.WaitForOutput("get deployments,daemonsets,configmaps -n gpu-sharing -o yaml",
		"--dedicated-nodes", "--config=", "defaultingType: System", "gpu: present", "--exempt-namespaces=monitoring,tools")

	c.RunHelm(buildHelmArgs("upgrade",
		"--set=monitoring.dashboard=true,scheduler.config.parallelism=4",
		`--set-json=monitoring.readers=[{"namespace":"a","name":"b"}]`)...)
	c.WaitForOutput("get configmaps -n gpu-sharing -o yaml", "parallelism: 4", "berth_card_ready", "grafana_dashboard")
	c.WaitForOutput("auth can-i get /metrics --as=system:serviceaccount:a:b", "yes")

	// The cluster lacks the Prometheus Operator's CRDs, so these objects are only rendered.
	manifests := c.RunHelm(buildHelmArgs("template", "--set=monitoring.prometheus=true")...)
	c.RequireContains(manifests, "kind: ServiceMonitor", "alert: BerthCardNotReady")
	waitForUserPolicy(c)
}

func testUninstallKeepsCRDs(c *harness.Cluster) {
	c.RunHelm("uninstall", releaseName, "--namespace="+releaseNamespace)
	waitUntilRemoved(c, policyResources+","+namespacedResources)
	c.WaitForOutput("create --dry-run=server -f "+c.WriteTempFile(deploymentWithoutSchedulerName), "created")
	waitForUserPolicy(c)
}

func testInstallAdoptsCRDs(c *harness.Cluster) {
	// A release of the same name adopts the CRDs without a flag.
	c.RunHelm(buildHelmArgs("install")...)
	c.RunHelm("uninstall", releaseName, "--namespace="+releaseNamespace)

	c.RunHelm("install", "renamed", harness.ChartPath(), "--namespace="+releaseNamespace,
		"--take-ownership", "--set=crds.keep=false")
	waitForUserPolicy(c)
	c.RunHelm("uninstall", "renamed", "--namespace="+releaseNamespace)
	waitUntilRemoved(c, clusterResources)
}

// withCriticalPodQuota configures the API server as GKE does: a pod of a critical priority class needs a quota.
func withCriticalPodQuota(t *testing.T) harness.Option {
	const configuration = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: ResourceQuota
  configuration:
    apiVersion: apiserver.config.k8s.io/v1
    kind: ResourceQuotaConfiguration
    limitedResources:
    - resource: pods
      matchScopes:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
`
	configPath := filepath.Join(t.TempDir(), "admission.yaml")
	RequireNoError(t, os.WriteFile(configPath, []byte(configuration), 0o600))
	return harness.WithArgs(sandbox.APIServer, "--admission-control-config-file="+configPath)
}

// dryRunCriticalPod returns the API server's response to a pod that meets the restricted level and has priorityClass.
func dryRunCriticalPod(c *harness.Cluster, priorityClass string) error {
	_, err := c.TryKubectl("create", "--dry-run=server", "-f", c.WriteTempFile(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {namespace: %s, name: critical}
spec:
  priorityClassName: %s
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: main
    image: test
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`, releaseNamespace, priorityClass)))
	return err
}

// checkFlowSchemas checks the priority level of each kind of request, which the API server returns in a header.
func checkFlowSchemas(c *harness.Cluster) {
	const (
		berthLease = "/apis/coordination.k8s.io/v1/namespaces/" + releaseNamespace + "/leases/any"
		kubeLease  = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler"
		binding    = "/api/v1/namespaces/default/pods/any/binding"
	)
	cases := []struct {
		account       string
		method        string
		path          string
		expectedLevel string
	}{
		{account: "berth-scheduler", method: http.MethodPut, path: berthLease, expectedLevel: "leader-election"},
		{account: "berth-scheduler", method: http.MethodPut, path: kubeLease, expectedLevel: "leader-election"},
		{account: "berth-controller", method: http.MethodGet, path: berthLease, expectedLevel: "leader-election"},
		{account: "berth-agent", method: http.MethodPut, path: berthLease, expectedLevel: "node-high"},
		{account: "berth-scheduler", method: http.MethodPost, path: binding, expectedLevel: "workload-high"},
		{account: "berth-agent", method: http.MethodGet, path: "/api/v1/nodes", expectedLevel: "workload-low"},
	}
	for _, tc := range cases {
		config := rest.AnonymousClientConfig(c.AdminConfig)
		config.BearerToken = strings.TrimSpace(c.RunKubectl("create", "token", tc.account,
			"--namespace="+releaseNamespace))
		httpClient, err := rest.HTTPClientFor(config)
		c.RequireNoError(err)
		expectedUID := c.RunKubectl("get", "prioritylevelconfiguration", tc.expectedLevel, "-o=jsonpath={.metadata.uid}")
		c.WaitUntil(func() error {
			// A write without a body is classified before it is rejected.
			request, err := http.NewRequestWithContext(c.Context(), tc.method, config.Host+tc.path, nil)
			c.RequireNoError(err)
			response, err := httpClient.Do(request)
			c.RequireNoError(err)
			c.RequireNoError(response.Body.Close())
			actualUID := response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID)
			return CheckValue(fmt.Sprintf("priority level UID for %+v", tc), actualUID, expectedUID)
		})
	}
}
