package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/berth-sh/berth/test/fixture"
)

// NewCommand returns a command that uses the cluster's kubeconfig and has kubectl-berth in its PATH.
func (c *Cluster) NewCommand(binary string, args ...string) *exec.Cmd {
	command := exec.CommandContext(c.Context(), binary, args...)
	command.Env = []string{
		"KUBECONFIG=" + c.Kubeconfig,
		"PATH=" + BinaryPath(""),
		"HOME=" + c.Dir,
	}
	return command
}

// runCommand returns the combined standard output and standard error of a command, also when the command fails.
func (c *Cluster) runCommand(binary string, args ...string) (string, error) {
	output, err := c.NewCommand(binary, args...).CombinedOutput()
	if err != nil {
		return string(output), fmt.Errorf("running %s %v: %w\n%s", filepath.Base(binary), args, err, output)
	}
	return string(output), nil
}

// TryKubectl runs kubectl, and returns its combined output and its error.
func (c *Cluster) TryKubectl(args ...string) (string, error) {
	return c.runCommand(BinaryPath("kubectl"), args...)
}

// RunKubectl runs a kubectl command that must succeed, and returns its combined output.
func (c *Cluster) RunKubectl(args ...string) string {
	c.t.Helper()
	output, err := c.TryKubectl(args...)
	c.RequireNoError(err)
	return output
}

// TryHelm runs helm, and returns its combined output and its error.
func (c *Cluster) TryHelm(args ...string) (string, error) {
	helmPath, _ := FindTool(c.t, "helm")
	return c.runCommand(BinaryPath(helmPath), args...)
}

// RunHelm runs a helm command that must succeed, and returns its combined output.
func (c *Cluster) RunHelm(args ...string) string {
	c.t.Helper()
	output, err := c.TryHelm(args...)
	c.RequireNoError(err)
	return output
}

// WaitForOutput runs kubectl with the space-separated arguments in commandLine until the output contains all
// substrings, and returns that output. For the comparison, each run of whitespace is replaced with one space.
func (c *Cluster) WaitForOutput(commandLine string, substrings ...string) string {
	c.t.Helper()
	var output string
	c.WaitUntil(func() error {
		var err error
		output, err = c.TryKubectl(strings.Fields(commandLine)...)
		if err != nil {
			return err
		}
		return fixture.CheckContains(strings.Join(strings.Fields(output), " "), substrings...)
	})
	return output
}

// ApplyManifests runs `kubectl apply` on YAML documents.
func (c *Cluster) ApplyManifests(manifests string) {
	c.t.Helper()
	c.RunKubectl("apply", "-f", c.WriteTempFile(manifests))
}

// WriteTempFile writes content to a YAML file that is removed when the test ends, and returns the file's path.
func (c *Cluster) WriteTempFile(content string) string {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), "file.yaml")
	c.RequireNoError(os.WriteFile(path, []byte(content), 0o600))
	return path
}
