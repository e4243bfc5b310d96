package integration

import (
	"errors"
	"testing"

	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestMetricsEndpoints(t *testing.T) {
	t.Parallel()
	const fleetYAML = "nodes: [{name: arc, cards: [arc-b580]}, {name: dgx, cards: [{model: a30, mig: true}]}]"
	c := harness.StartCluster(t, fleetYAML, harness.WithoutScheduler)
	schedulerAddress := startSchedulerWithMetrics(c)
	controllerAddress := "127.0.0.1:" + findFreePort(c)
	_, err := c.StartProcess(t.Context(), sandbox.Controller, nil,
		"--leader-elect=false", "--metrics-bind-address="+controllerAddress)
	c.RequireNoError(err)
	readerToken := c.CreateToken("prometheus", "berth-metrics-reader")
	unauthorizedToken := c.CreateToken("unauthorized", "")

	c.CreateAndWaitForRunning(NewPod("tenant", "vram=4Gi", withVRAMUsage("1Gi")))
	c.WaitUntil(func() error {
		exposition := c.ScrapeMetrics(controllerAddress, readerToken) + c.ScrapeMetrics(schedulerAddress, "")
		return CheckContains(exposition,
			`berth_card_budgeted_bytes{card="`+firstArcCard+`",model="arc-b580",node="arc-0"} 4.294967296e+09`,
			`berth_scheduler_holders{standing="bound"} 1`,
			"berth_reclaimable_bytes{")
	})

	runSubtest(t, c, "request without permission", func(c *harness.Cluster) {
		c.RequireContains(c.ScrapeMetrics(controllerAddress, ""), "401")
		c.RequireContains(c.ScrapeMetrics(controllerAddress, unauthorizedToken), "403")
		response := c.ScrapeMetrics(controllerAddress, "invalid")
		c.RequireContains(response, "401 Unauthorized")
		c.RequireNoError(CheckNotContains(response, "berth_"))
	})
	runSubtest(t, c, "node is deleted", func(c *harness.Cluster) {
		c.RunKubectl("delete", "node", "arc-0")
		c.WaitUntil(func() error {
			exposition := c.ScrapeMetrics(controllerAddress, readerToken)
			return errors.Join(CheckNotContains(exposition, firstArcCard), CheckContains(exposition, "dgx-0"))
		})
	})
}
