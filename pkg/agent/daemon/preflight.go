package daemon

import (
	"context"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/berth-sh/berth/pkg/agent"
)

const preflightTimeout = 10 * time.Second

// runPreflight returns an error if this agent could not take over the node. It only reads, and does not use the
// devices, because another agent is still serving the node.
func runPreflight(ctx context.Context, clientset kubernetes.Interface, nodeName, stateDir string) error {
	if err := agent.CheckStateFile(stateDir); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	return checkNodeAndCRDs(ctx, clientset, nodeName)
}
