package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-sh/berth/pkg/agent"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/agent/usage"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

const (
	nodeName      = "local"
	containerName = "main"

	overrunCount = 5
	// offenderBudget is exceeded by the offender's second allocation, whatever the size of its context.
	offenderBudget = maxContextSize + allocationSize
	stopTimeout    = 15 * time.Second

	// The periods are the defaults of berth-agent.
	agentPeriod       = 5 * time.Second
	agentSamplePeriod = time.Second
)

// localNode is the production agent, with this program in place of the container runtime.
type localNode struct {
	card     *cardUnderTest
	cardName string
	agent    *agent.Agent
	// stops receives the ID of each container that the agent stops.
	stops chan containerStop
}

type containerStop struct {
	containerID string
	requestTime time.Time
}

// checkWatchdog measures how soon the agent stops a tenant whose overrun takes VRAM from its neighbor's budget. The
// neighbor's budget is the rest of the card, so the card is overcommitted although most of its VRAM stays free.
func checkWatchdog(ctx context.Context, card *cardUnderTest) (string, error) {
	freeVRAM, err := card.readFreeVRAM(ctx)
	if err != nil {
		return "", err
	}
	neighbor, err := card.startTenant(ctx, nil)
	if err != nil {
		return "", err
	}
	defer neighbor.kill()
	if neighbor.cgroupErr != nil {
		return "", newSkipError("%v", neighbor.cgroupErr)
	}
	node, stopAgent := startLocalNode(ctx, card)
	defer stopAgent()
	if _, err := node.runPod(ctx, neighbor, freeVRAM-offenderBudget-allocationSize/2); err != nil {
		return "", fmt.Errorf("starting the neighbor: %w", err)
	}

	var delays []time.Duration
	for range overrunCount {
		delay, err := node.measureOverrun(ctx)
		if err != nil {
			return "", err
		}
		delays = append(delays, delay.Round(time.Millisecond))
	}
	if err := neighbor.allocate(allocationSize); err != nil {
		return "", fmt.Errorf("allocating within the neighbor's budget: %w", err)
	}
	slices.Sort(delays)
	return fmt.Sprintf("from an allocation over budget to the stop: median %s, maximum %s in %d overruns",
		delays[overrunCount/2], delays[overrunCount-1], overrunCount), nil
}

// startLocalNode starts an agent that neither resets a card nor locks a clock. The returned function stops the agent.
func startLocalNode(ctx context.Context, card *cardUnderTest) (*localNode, func()) {
	ctx, cancel := context.WithCancel(ctx)
	node := &localNode{
		card:     card,
		cardName: objectname.ForCard(nodeName, card.Address()),
		stops:    make(chan containerStop),
		agent: agent.New(ctx, agent.Options{
			Node:         nodeName,
			Drivers:      []device.Driver{card.driver},
			Period:       agentPeriod,
			SamplePeriod: agentSamplePeriod,
		}),
	}
	// The agent changes nothing on the driver's other cards, because their settings stay unknown.
	node.agent.SetSettings(map[string]model.Settings{node.cardName: {ManualRecovery: true}})
	node.agent.SetTerminationCheck(func(tenant model.Tenant) bool { return !tenant.HasSandbox() })
	runtime := model.Runtime{Name: "berth-hardware-test", Connected: true, InjectsCDI: true, StopContainer: node.reportStop}
	node.agent.RuntimeConnected(ctx, runtime, nil)

	var group sync.WaitGroup
	group.Go(func() { node.agent.Run(ctx) })
	return node, func() {
		cancel()
		group.Wait()
	}
}

func (n *localNode) reportStop(ctx context.Context, containerID string, _ time.Duration) error {
	select {
	case n.stops <- containerStop{containerID: containerID, requestTime: time.Now()}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// runPod presents a tenant to the agent as a pod, and waits until the agent attributes the tenant's usage to that pod.
// Any hard cap goes to a cgroup without processes, so that only the watchdog can stop the tenant.
func (n *localNode) runPod(ctx context.Context, started *tenant, budget size.Bytes) (model.Pod, error) {
	pod := model.Pod{
		NamespacedName: types.NamespacedName{Namespace: "default", Name: fmt.Sprint("process-", started.pid)},
		SandboxID:      started.containerID,
		Record: grant.Record{
			PodUID: types.UID(started.containerID),
			Grants: []grant.Grant{{Container: containerName, Card: n.cardName, VRAM: budget, HardwareID: n.card.hardware.ID}},
		},
	}
	n.agent.SandboxStarted(ctx, pod)
	edits, err := n.agent.ContainerCreating(ctx, pod, containerName)
	if err != nil {
		return pod, err
	}
	n.agent.ContainerStarting(ctx, pod, model.Container{
		ID:             started.containerID,
		Name:           containerName,
		Cgroup:         started.unusedCgroup,
		DeviceChecksum: edits.DeviceChecksum,
	})
	if _, err := n.card.openAndAllocate(ctx, started); err != nil {
		return pod, err
	}

	isAttributed := func(record usage.Record) bool {
		return record.ContainerID == started.containerID && record.VRAM >= allocationSize
	}
	err = wait.PollUntilContextTimeout(ctx, pollInterval, measurementTimeout, true, func(context.Context) (bool, error) {
		return slices.ContainsFunc(n.agent.BuildReports()[n.cardName].Containers, isAttributed), nil
	})
	if err != nil {
		return pod, fmt.Errorf("waiting for the agent to attribute process %d to its container: %w", started.pid, err)
	}
	return pod, nil
}

// measureOverrun starts a tenant that exceeds its budget, and returns the time until the agent asks to stop it.
func (n *localNode) measureOverrun(ctx context.Context) (time.Duration, error) {
	offender, err := n.card.startTenant(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer offender.kill()
	pod, err := n.runPod(ctx, offender, offenderBudget)
	defer n.agent.SandboxRemoved(ctx, pod)
	if err != nil {
		return 0, fmt.Errorf("starting the offender: %w", err)
	}
	// runPod returns just after a sample. A random delay keeps every overrun from having the same phase.
	time.Sleep(rand.N(agentSamplePeriod))

	overrunTime := time.Now()
	if err := offender.allocate(offenderBudget); err != nil {
		return 0, fmt.Errorf("allocating over budget: %w", err)
	}
	select {
	case stop := <-n.stops:
		if stop.containerID != offender.containerID || stop.requestTime.Before(overrunTime) {
			return 0, errors.New("the agent stopped a container that was within its budget")
		}
		offender.kill()
		return stop.requestTime.Sub(overrunTime), nil
	case <-time.After(stopTimeout):
		return 0, fmt.Errorf("the agent did not stop a container within %s of its overrun", stopTimeout)
	}
}
