package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestInstallYAMLAndKustomizeBases(t *testing.T) {
	t.Parallel()
	c := startClusterWithoutBerth(t)
	manifestDir := filepath.Join(harness.RepositoryRoot(), "manifests")
	installYAML := filepath.Join(manifestDir, "install.yaml")
	basesDir := filepath.Join(harness.RepositoryRoot(), "config")

	c.RunKubectl("apply", "--server-side", "--warnings-as-errors", "-f", installYAML)
	waitUntilMissingSchedulerNameIsDenied(c)

	baseObjectCount := strings.Count(c.RunKubectl("apply", "--server-side", "-k", basesDir), "\n")
	installObjectCount := strings.Count(c.RunKubectl("get", "-o=name", "-f", installYAML), "\n")
	c.RequireEqual("count of objects in the kustomize bases", baseObjectCount, installObjectCount)

	if c.HasMutatingAdmissionPolicies() {
		const kustomization = "resources: [config]\ncomponents: [config/fill-scheduler-name]\n"
		overlayDir := t.TempDir()
		c.RequireNoError(os.CopyFS(filepath.Join(overlayDir, "config"), os.DirFS(basesDir)))
		c.RequireNoError(os.WriteFile(filepath.Join(overlayDir, "kustomization.yaml"), []byte(kustomization), 0o600))
		c.RunKubectl("apply", "--server-side", "-k", overlayDir)
		waitUntilMissingSchedulerNameIsAccepted(c)
		c.RunKubectl("apply", "--server-side", "-f", filepath.Join(manifestDir, "fill-scheduler-name.yaml"))
	}

	// The namespace is deleted first, and its controller may delete an object before kubectl does.
	c.RunKubectl("delete", "--ignore-not-found", "-f", installYAML)
	c.RequireNoError(CheckNotContains(c.RunKubectl("get", "-o=name", clusterResources), "berth"))
}
