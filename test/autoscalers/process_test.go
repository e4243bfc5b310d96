//go:build autoscalers

package autoscalers

import (
	"os"
	"path/filepath"

	"github.com/berth-sh/berth/test/harness"
)

// startAutoscaler runs a tool that the Makefile has built until the test ends. The test's log gets the tool's output if
// the test fails.
func startAutoscaler(c *harness.Cluster, toolName string, environment []string, args ...string) {
	t := c.T()
	toolPath, _ := harness.FindTool(t, toolName)
	logFile, err := os.Create(filepath.Join(t.TempDir(), toolName+".log"))
	c.RequireNoError(err)
	command := c.NewCommand(harness.BinaryPath(toolPath), args...)
	command.Env = append(command.Env, environment...)
	command.Stdout = logFile
	command.Stderr = logFile
	c.RequireNoError(command.Start())

	t.Cleanup(func() {
		// The end of the test has killed the process, which Wait reports as an error.
		_ = command.Wait()
		c.RequireNoError(logFile.Close())
		if t.Failed() {
			const maxLogBytes = 10_000
			output, err := os.ReadFile(logFile.Name())
			c.RequireNoError(err)
			t.Logf("end of the %s log:\n%s", toolName, output[max(0, len(output)-maxLogBytes):])
		}
	})
}
