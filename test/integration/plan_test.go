package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const planDeploymentManifest = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  replicas: 12
  selector: {matchLabels: {app: llm}}
  template:
    metadata: {labels: {app: llm}}
    spec:
      schedulerName: berth
      containers: [{name: llm, image: llm, resources: {limits: {berth.sh/vram: 5Gi}}}]`

const planPodManifest = `
apiVersion: v1
kind: Pod
metadata: {name: new}
spec: {containers: [{name: a, resources: {limits: {berth.sh/vram: 5Gi}}}]}`

func TestPlanPredictsSchedulerPlacements(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, `
nodes:
- {name: arc, count: 2, cards: [arc-b580, arc-pro-b60]}
- {name: dgx, cards: [{model: a30, mig: true}]}
`).StartAudit()
	tenantBudgets := []string{"7Gi", "9Gi", "3Gi", "14Gi"}
	for i, budget := range tenantBudgets {
		c.CreateAndWaitForRunning(NewPod(fmt.Sprint("tenant-", i), "vram="+budget))
	}

	deploymentPath := c.WriteTempFile(planDeploymentManifest)
	var plan simulate.Plan
	c.RequireNoError(json.Unmarshal([]byte(c.RunKubectl("berth", "plan", "-f", deploymentPath, "-o", "json")), &plan))
	var plannedGrants []string
	for _, placement := range plan.Workloads[0].Placements {
		plannedGrants = append(plannedGrants, fmt.Sprint(placement.Grants))
	}
	slices.Sort(plannedGrants)
	placedCount := len(plannedGrants)
	if placedCount == 0 || plan.Workloads[0].UnschedulableCount == 0 {
		t.Fatalf("expected both placed and unschedulable replicas in the plan: %+v", plan.Workloads[0])
	}

	c.RunKubectl("apply", "-f", deploymentPath)
	c.WaitUntil(func() error {
		var actualGrants []string
		for _, pod := range c.ListPods(client.MatchingLabels{"app": "llm"}) {
			if record, err := grant.ParseRecord(pod.UID, pod.Annotations); err == nil {
				actualGrants = append(actualGrants, fmt.Sprint(record.Grants))
			}
		}
		slices.Sort(actualGrants)
		return CheckValue("grants", strings.Join(actualGrants, "\n"), strings.Join(plannedGrants, "\n"))
	})

	// A plan for a workload that is already running keeps its pods, and gives their capacity to no new pod.
	c.WaitForOutput("berth plan -f "+deploymentPath,
		fmt.Sprintf("deployment/llm %d/12", placedCount), "The workload keeps its")
	c.WaitForOutput("berth plan -f "+c.WriteTempFile(planPodManifest)+" -f "+deploymentPath, "pod/new 0/1")

	// In an export of the namespace, a Deployment, its ReplicaSet and its pods count once.
	exportPath := c.WriteTempFile(c.RunKubectl("get", "deployments,replicasets,pods", "-o", "yaml"))
	c.WaitForOutput("berth plan -f "+exportPath, fmt.Sprintf("%d of 16 pods placed", placedCount+len(tenantBudgets)))
}
