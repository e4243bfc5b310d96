package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestChartNotesWarnOfNewerKubernetes(t *testing.T) {
	t.Parallel()
	// `helm template` does not print NOTES.txt, so a copy of the chart renders it into a ConfigMap.
	chartDir := t.TempDir()
	RequireNoError(t, os.CopyFS(chartDir, os.DirFS(harness.ChartPath())))
	const notesTemplate = `
apiVersion: v1
kind: ConfigMap
data:
  notes: {{ include "berth/templates/NOTES.txt" . | toJson }}`
	RequireNoError(t, os.WriteFile(filepath.Join(chartDir, "templates", "notes.yaml"), []byte(notesTemplate), 0o600))
	helmPath, _ := harness.FindTool(t, "helm")

	cases := []struct {
		kubernetesVersion string
		expectWarning     bool
	}{
		{kubernetesVersion: "1.34.0", expectWarning: false},
		{kubernetesVersion: "1.38.9-gke.1", expectWarning: false},
		{kubernetesVersion: "1.39.0-rc.0", expectWarning: true},
		{kubernetesVersion: "1.40.2", expectWarning: true},
	}
	for _, tc := range cases {
		t.Run(tc.kubernetesVersion, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), harness.BinaryPath(helmPath),
				"template", chartDir, "--show-only=templates/notes.yaml", "--kube-version="+tc.kubernetesVersion)
			output, err := command.CombinedOutput()
			notes := string(output)
			RequireNoError(t, CheckContains(notes, "Berth is installed"), err)
			RequireNoError(t, CheckValue("presence of a warning", strings.Contains(notes, "WARNING"), tc.expectWarning))
		})
	}
}
