package main

import (
	"errors"
	"fmt"

	"github.com/prometheus/procfs"
)

// checkAgentIsNotRunning returns an error if berth-agent runs on this machine. The test would remove that agent's SM
// partitions, and the agent would count the test's processes as usage without a grant.
func checkAgentIsNotRunning() error {
	processes, err := procfs.AllProcs()
	if err != nil {
		return fmt.Errorf("listing processes: %w", err)
	}
	for _, process := range processes {
		// The error is ignored, because a process may exit at any time.
		if command, _ := process.Comm(); command == "berth-agent" {
			return errors.New("berth-agent is running on this machine; drain the node and stop the agent first")
		}
	}
	return nil
}
