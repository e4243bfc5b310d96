package kueueinstall

import (
	"encoding/base64"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
	"github.com/berth-sh/berth/test/harness"
)

// manager installs and runs the controller manager of one kubebuilder project under sigs.k8s.io.
type manager struct {
	cluster *harness.Cluster
	name    string
	// binaryPath is relative to bin/.
	binaryPath string
	// moduleDir is the project's directory in the Go module cache, which has its manifests.
	moduleDir string
	// manifestDir is the directory in moduleDir that has the directories crd and webhook.
	manifestDir string
	webhookPort string
	certificate webhookCertificate
}

func newManager(c *harness.Cluster, name string, certificate webhookCertificate) *manager {
	binaryPath, moduleVersion := harness.FindTool(c.T(), name)
	moduleDir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/"+name+"@"+moduleVersion).Output()
	c.RequireNoError(err)
	webhookPort, err := controlplane.FindFreePort()
	c.RequireNoError(err)
	return &manager{
		cluster:     c,
		name:        name,
		binaryPath:  binaryPath,
		moduleDir:   strings.TrimSpace(string(moduleDir)),
		manifestDir: "config/components",
		webhookPort: webhookPort,
		certificate: certificate,
	}
}

func (m *manager) webhookURL() string {
	return "https://127.0.0.1:" + m.webhookPort
}

func (m *manager) installCRDs() {
	m.cluster.RunKubectl("apply", "--server-side", "-f", filepath.Join(m.moduleDir, m.manifestDir, "crd/bases"))
	waitForCondition(m.cluster, "customresourcedefinitions", "Established")
}

func (m *manager) enableConversionWebhook(crdNames ...string) {
	webhook := fmt.Sprintf(`{"conversionReviewVersions":["v1"],"clientConfig":{"url":"%s/convert"}}`, m.webhookURL())
	patch := `{"spec":{"conversion":{"strategy":"Webhook","webhook":` + webhook + `}}}`
	m.cluster.RunKubectl(append([]string{"patch", "--type=merge", "-p=" + patch, "crd"}, crdNames...)...)
}

// installWebhooks applies the project's webhook configurations, with a loopback URL in place of each Service.
func (m *manager) installWebhooks() {
	manifests := readFile(m.cluster, filepath.Join(m.moduleDir, m.manifestDir, "webhook/manifests.yaml"))

	serviceReference := regexp.MustCompile(`service:\n\s+name: .*\n\s+namespace: .*\n\s+path: (.*)`)
	caBundle := base64.StdEncoding.EncodeToString(m.certificate.pem)
	manifests = serviceReference.ReplaceAllString(manifests, "url: "+m.webhookURL()+"$1\n    caBundle: "+caBundle)

	// All projects use kubebuilder's default names, which kustomize would prefix.
	configurationName := regexp.MustCompile(`(?m)^  name: (\w+-webhook-configuration)`)
	manifests = configurationName.ReplaceAllString(manifests, "  name: "+m.name+"-$1")

	m.cluster.ApplyManifests(manifests)
}

// start runs the manager until the test ends. baseConfig is its configuration without the server settings.
func (m *manager) start(baseConfig string) {
	c := m.cluster
	configPath := c.WriteTempFile(fmt.Sprintf(`%s
webhook: {host: 127.0.0.1, port: %s, certDir: %q}
metrics: {bindAddress: "0"}
health: {healthProbeBindAddress: "0"}
leaderElection: {leaderElect: false}`, baseConfig, m.webhookPort, m.certificate.dir))
	running, err := c.StartProcess(c.Context(), m.binaryPath, c.AdminConfig, "--config="+configPath)
	c.RequireNoError(err)
	c.T().Cleanup(func() {
		if c.T().Failed() {
			c.T().Logf("end of the %s log:\n%s", m.name, running.ReadLogTail())
		}
	})
}
