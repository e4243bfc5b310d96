package agent

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/budgetfile"
	"github.com/berth-sh/berth/pkg/agent/containeredits"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/simulated"
	. "github.com/berth-sh/berth/test/fixture"
)

const (
	// budgetCardCapacity is the VRAM of the card of a budgetNode, without budgetCardReserve.
	budgetCardCapacity = 12 * size.Gi
	budgetCardReserve  = 256 * size.Mi
	budgetGracePeriod  = 10 * time.Second
)

// budgetNode is a node with one simulated card. It acts as the runtime, the API server and the scheduler. Each pod has
// one container, "main", and the pod's name is also its UID and the container's ID. The agent's loops do not run.
type budgetNode struct {
	t        *testing.T
	hostRoot string
	card     *simulated.Card
	driver   device.Driver
	cardName string
	settings model.Settings
	agent    *Agent
	// gracePeriod is the termination grace period of every pod.
	gracePeriod time.Duration
	// hasLibraryCap is the value of model.Container.HasLibraryCap.
	hasLibraryCap bool
	// onCapChange, if not nil, is called with mu held after each change of caps.
	onCapChange func()

	mu sync.Mutex
	// records has each pod's grant in the API server, and sandboxes has the pods as the runtime reports them.
	records   map[string]grant.Record
	sandboxes map[string]model.Pod
	// caps has an element for each running container, which is 0 while it has no hard cap.
	caps map[string]size.Bytes
}

// newBudgetNode returns a node whose card has capKind, which is empty for a card that has only the watchdog.
func newBudgetNode(t *testing.T, capKind v1alpha1.CapKind) *budgetNode {
	hardware := v1alpha1.Hardware{Address: "0000:01:00.0", Cap: capKind, VRAM: new((budgetCardCapacity + budgetCardReserve).Quantity())}
	n := &budgetNode{
		t:           t,
		hostRoot:    t.TempDir(),
		card:        simulated.NewCard(hardware),
		cardName:    objectname.ForCard("node", hardware.Address),
		settings:    model.Settings{Reserved: budgetCardReserve},
		gracePeriod: budgetGracePeriod,
		records:     map[string]grant.Record{},
		sandboxes:   map[string]model.Pod{},
		caps:        map[string]size.Bytes{},
	}
	n.driver = simulated.Driver{n.card}
	n.card.OnLimitChange = n.recordCap
	n.restartAgent()
	n.connectAPIServer()
	return n
}

func (n *budgetNode) recordCap(podName string, limit size.Bytes) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, isRunning := n.caps[podName]; !isRunning {
		return
	}
	n.caps[podName] = limit
	if n.onCapChange != nil {
		n.onCapChange()
	}
}

// restartAgent replaces the agent without a final write of its state file. The new agent has no API server.
func (n *budgetNode) restartAgent() {
	ctx := n.t.Context()
	n.agent = New(ctx, Options{
		Node:     "node",
		Drivers:  []device.Driver{n.driver},
		StateDir: n.hostRoot,
		HostRoot: n.hostRoot,
	})
	var runningPods []model.RunningPod
	for _, podName := range slices.Sorted(maps.Keys(n.sandboxes)) {
		running := model.RunningPod{Pod: n.sandboxes[podName]}
		if n.isRunning(podName) {
			running.Containers = []model.Container{n.newContainer(podName)}
		}
		runningPods = append(runningPods, running)
	}
	stopContainer := func(_ context.Context, podName string, _ time.Duration) error {
		n.stopContainer(podName)
		return nil
	}
	n.agent.RuntimeConnected(ctx, model.Runtime{StopContainer: stopContainer}, runningPods)
	n.sync()
}

func (n *budgetNode) connectAPIServer() {
	n.agent.SetTerminationCheck(func(tenant model.Tenant) bool {
		_, exists := n.FindPod(types.NamespacedName{Name: tenant.Name}, "")
		return !exists
	})
	n.agent.SetPodSource(n)
	n.agent.SetSettings(map[string]model.Settings{n.cardName: n.settings})
	n.sync()
}

// HasSynced implements model.PodSource.
func (n *budgetNode) HasSynced() bool {
	return true
}

// FindPod implements model.PodSource.
func (n *budgetNode) FindPod(name types.NamespacedName, _ types.UID) (model.WatchedPod, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	record, exists := n.records[name.Name]
	return model.WatchedPod{Record: record, GracePeriod: n.gracePeriod}, exists
}

// ListRecordsOnCard implements model.PodSource.
func (n *budgetNode) ListRecordsOnCard(string) []grant.Record {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.records))
}

// sync runs one iteration of the loops that change caps. The periodic repair comes first, which is the less safe order.
func (n *budgetNode) sync() {
	n.agent.memoryLimits.SyncAll(n.t.Context())
	n.agent.refreshGrants()
	n.agent.budgets.SyncAll(n.t.Context())
}

func (n *budgetNode) newContainer(podName string) model.Container {
	return model.Container{ID: podName, Name: "main", Cgroup: podName, HasLibraryCap: n.hasLibraryCap}
}

// bindPod adds a pod and its sandbox. burstLimit is 0 for a fixed pod.
func (n *budgetNode) bindPod(podName string, budget, burstLimit size.Bytes, priority int32) {
	n.mu.Lock()
	defer n.mu.Unlock()
	record := grant.Record{
		PodUID:   types.UID(podName),
		Grants:   []grant.Grant{{Container: "main", Card: n.cardName, VRAM: budget, BurstLimit: burstLimit}},
		Priority: priority,
	}
	n.records[podName] = record
	n.sandboxes[podName] = model.Pod{Namespace: "default", Name: podName, SandboxID: podName, Record: record}
}

func (n *budgetNode) startContainer(podName string) (containeredits.Edits, error) {
	edits, err := n.agent.ContainerCreating(n.t.Context(), n.sandboxes[podName], "main")
	if err != nil {
		return edits, err
	}
	n.mu.Lock()
	n.caps[podName] = 0
	n.mu.Unlock()
	n.agent.ContainerStarting(n.t.Context(), n.sandboxes[podName], n.newContainer(podName))
	return edits, nil
}

// runPod binds a pod of priority 0, and starts its container.
func (n *budgetNode) runPod(podName string, budget, burstLimit size.Bytes) {
	n.t.Helper()
	n.bindPod(podName, budget, burstLimit, 0)
	_, err := n.startContainer(podName)
	RequireNoError(n.t, err)
}

func (n *budgetNode) stopContainer(podName string) {
	n.card.StopProcess(podName)
	n.mu.Lock()
	delete(n.caps, podName)
	n.mu.Unlock()
	n.agent.ContainerRemoved(podName)
	n.agent.memoryLimits.SyncReleased(n.t.Context())
}

func (n *budgetNode) deletePod(podName string) {
	n.stopContainer(podName)
	n.agent.SandboxRemoved(n.t.Context(), n.sandboxes[podName])
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.sandboxes, podName)
	delete(n.records, podName)
}

// rewriteGrant writes the next revision of a pod's grant to the API server.
func (n *budgetNode) rewriteGrant(podName string, budget, shrinkTarget size.Bytes) {
	n.mu.Lock()
	defer n.mu.Unlock()
	record := n.records[podName]
	record.Revision++
	record.Grants = slices.Clone(record.Grants)
	record.Grants[0].VRAM = budget
	record.Grants[0].ShrinkTarget = shrinkTarget
	n.records[podName] = record
}

// allocate sets the total allocation of a container.
func (n *budgetNode) allocate(podName string, vram size.Bytes) error {
	return n.card.StartProcess(simulated.Process{ContainerID: podName, VRAM: vram})
}

func (n *budgetNode) isRunning(podName string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, isRunning := n.caps[podName]
	return isRunning
}

// checkCap checks the hard cap of a container.
func (n *budgetNode) checkCap(podName string, expected size.Bytes) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return CheckValue("the cap of "+podName, n.caps[podName], expected)
}

// findBudget returns a pod's entry in the card's status, or the zero value.
func (n *budgetNode) findBudget(podName string) v1alpha1.AppliedBudget {
	for _, budget := range n.agent.BuildReports()[n.cardName].Budgets {
		if budget.PodUID == types.UID(podName) {
			return budget
		}
	}
	return v1alpha1.AppliedBudget{}
}

// checkBudget checks the revision and the budget that the agent acknowledges for a pod.
func (n *budgetNode) checkBudget(podName string, expectedRevision int64, expectedVRAM size.Bytes) error {
	budget := n.findBudget(podName)
	if err := CheckValue("the acknowledged revision of "+podName, budget.Revision, expectedRevision); err != nil {
		return err
	}
	return CheckValue("the acknowledged budget of "+podName, size.FromQuantity(&budget.VRAM), expectedVRAM)
}

// readFile returns the content of a container's budget file.
func (n *budgetNode) readFile(podName string) budgetfile.Content {
	n.t.Helper()
	key := budgetfile.Key{PodUID: types.UID(podName), Container: "main"}
	encoded, err := os.ReadFile(filepath.Join(n.hostRoot, key.NodePath(), budgetfile.FileName))
	RequireNoError(n.t, err)
	var content budgetfile.Content
	RequireNoError(n.t, json.Unmarshal(encoded, &content))
	return content
}

// drainEvents returns the queued events, each as "<pod name> <reason>".
func (n *budgetNode) drainEvents() []string {
	var events []string
	for _, event := range n.agent.DrainEvents() {
		events = append(events, event.Pod.Name+" "+event.Reason)
	}
	return events
}
