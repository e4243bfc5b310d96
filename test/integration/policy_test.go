package integration

import (
	"fmt"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestGPUPolicyAndGPUCardAPI(t *testing.T) {
	t.Parallel()
	const fleetYAML = "nodes: [{name: arc, cards: [arc-b580]}, {name: dgx, cards: [{model: h100-80gb, mig: true}]}]"
	c := harness.StartCluster(t, fleetYAML).StartAudit()
	runSubtest(t, c, "example policies", testExamplePoliciesRestrictScheduling)
	runSubtest(t, c, "policy that cannot be applied", testPolicyConditionReasons)
	runSubtest(t, c, "invalid policy spec", testPolicyValidation)
	runSubtest(t, c, "invalid card spec", testCardValidation)
	runSubtest(t, c, "field selector on spec.nodeName", func(c *harness.Cluster) {
		output := c.RunKubectl("get", "gpucards", "--field-selector=spec.nodeName=arc-0", "-o=name")
		c.RequireEqual("selected cards", output, "gpucard.berth.sh/"+firstArcCard+"\n")
	})
	runSubtest(t, c, "kubectl explain", func(c *harness.Cluster) {
		c.RequireContains(c.RunKubectl("explain", "gpupolicy.spec.reserved"), "256Mi")
	})
}

// formatPolicy returns the manifest of a GPUPolicy. spec is in YAML flow style.
func formatPolicy(name, spec string) string {
	return fmt.Sprintf("apiVersion: berth.sh/v1alpha1\nkind: GPUPolicy\nmetadata: {name: %s}\nspec: %s", name, spec)
}

// disableEnforcement applies a GPUPolicy under which the cards of a node only observe VRAM usage.
func disableEnforcement(c *harness.Cluster, nodeName string) {
	c.ApplyManifests(formatPolicy("observe",
		"{enforcement: Observe, selector: {matchLabels: {berth.sh/node: "+nodeName+"}}}"))
}

func waitForPolicyReason(c *harness.Cluster, policyName, reason string) {
	c.T().Helper()
	c.RunKubectl("wait", "gpupolicy/"+policyName, "--for=jsonpath={.status.conditions[0].reason}="+reason, "--timeout=2m")
}

func testExamplePoliciesRestrictScheduling(c *harness.Cluster) {
	c.RunKubectl("apply", "-f", getExamplePath("policies"))
	waitForPolicyReason(c, "desktop-card", v1alpha1.ReasonCardsMatched)
	waitForPolicyReason(c, "mig-catalog", v1alpha1.ReasonCardsMatched)
	c.CreateAndWaitForUnschedulable(NewPod("large", "vram=11Gi", WithHostname("arc-0")), "72Mi short")
	c.CreateAndWaitForUnschedulable(NewPod("small", "mig-1g.10gb=1"), "catalog")

	c.RunKubectl("delete", "-f", getExamplePath("policies"))
	c.WaitForRunning("large")
	c.WaitForRunning("small")
}

func testPolicyConditionReasons(c *harness.Cluster) {
	expectedReasonsBySpec := map[string]string{
		"{selector: {matchLabels: {berth.sh/model: none}}}": v1alpha1.ReasonNoCardsMatched,
		`{selector: {matchLabels: {"a b": c}}}`:             v1alpha1.ReasonInvalidSelector,
		"{migProfiles: [9g.90gb], reserved: 0}":             v1alpha1.ReasonUnknownProfile,
	}
	for spec, expectedReason := range expectedReasonsBySpec {
		c.ApplyManifests(formatPolicy("policy", spec))
		waitForPolicyReason(c, "policy", expectedReason)
	}
}

func testPolicyValidation(c *harness.Cluster) {
	cases := []struct {
		spec          string
		expectedError string
	}{
		{spec: "{reserved: 512}", expectedError: "write the unit"},
		{spec: "{reserved: -1Gi}", expectedError: "must be 0, or between"},
		{spec: "{maxTenants: 0}", expectedError: "greater than or equal to 1"},
		{spec: "{strategy: pack}", expectedError: `"Pack", "Spread"`},
		{spec: "{migProfiles: [3g]}", expectedError: "such as 3g.40gb"},
		{spec: "{selector: {matchExpressions: [{key: a, operator: In}]}}", expectedError: "In and NotIn need values"},
	}
	for _, tc := range cases {
		_, err := c.TryKubectl("apply", "-f", c.WriteTempFile(formatPolicy("policy", tc.spec)))
		c.RequireErrorContains(err, tc.expectedError)
	}
}

func testCardValidation(c *harness.Cluster) {
	expectedErrorsByPatch := map[string]string{
		`{"spec":{"nodeName":"dgx-0"}}`: "nodeName is immutable",
		`{"spec":{"vram":16}}`:          "write the unit",
	}
	for patch, expectedError := range expectedErrorsByPatch {
		_, err := c.TryKubectl("patch", "card", firstArcCard, "--type=merge", "-p", patch)
		c.RequireErrorContains(err, expectedError)
	}
}
