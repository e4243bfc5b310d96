package agent

import (
	"context"
	"sync"
	"testing"

	"github.com/containerd/nri/pkg/api"

	"github.com/berth-sh/berth/pkg/agent/nri"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestStandbyRejectsTenantsOnlyBetweenAgents(t *testing.T) {
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580())
	node.startAgent()
	ctx, cancel := context.WithCancel(t.Context())
	connected := make(chan struct{})
	var group sync.WaitGroup
	group.Go(func() {
		connector := &nri.Connector{HostRoot: node.host.Root}
		connector.RunStandby(ctx, sync.OnceFunc(func() { close(connected) }))
	})
	defer group.Wait()
	defer cancel()
	<-connected

	node.runPod("under-old-agent", newVRAMGrant(b580Card, size.Gi))

	node.stopAgent()
	sandbox := node.runSandbox("between-agents", newVRAMGrant(b580Card, size.Gi))
	_, _, err := node.createContainer(sandbox, "main")
	RequireNoError(t, CheckErrorContains(err, "berth-agent is restarting"))
	node.createUngrantedContainer("default", "without-grant", &api.Container{Env: []string{allDevicesEnv}})

	node.startAgent()
	_, adjustment, err := node.createContainer(sandbox, "main")
	RequireNoError(t, err, CheckContains(formatEdits(adjustment), "/dev/dri/berth-render"))
}
