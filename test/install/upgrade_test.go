//go:build upgrade

package install

import (
	"path/filepath"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/kubelet"
	. "github.com/berth-sh/berth/test/fixture"
)

const (
	upgradeFleet = `
nodes:
- {name: arc, cards: [arc-b580]}
- {name: dgx, cards: [{model: h100-80gb, mig: true}]}
- {name: spare, cards: [arc-pro-b60]}`

	// getTenants prints what must not change about the pods that run through the upgrade.
	getTenants = `get pods llm transcoder instance -o jsonpath={range.items[*]}{.metadata.uid},{.metadata.deletionTimestamp},` +
		`{.metadata.annotations.berth\.sh/grant},{.status.phase},{.status.containerStatuses}{end}`
	// getSettings prints what users have set on Berth's objects.
	getSettings = `get gpucards,gpupolicies -o jsonpath={range.items[*]}{.metadata.uid},{.metadata.labels.owner},{.spec}{end}`
	// getWorkingSet prints what identifies the usage history of pod llm.
	getWorkingSet = `get workingset pod.llm.main -o jsonpath={.metadata.uid},{.status.history.since},{.status.history.program},{.status.peak}`
)

// TestUpgradeRunningSandbox applies the current manifests to the last release, and replaces its controller and scheduler.
// The agents stay those of the release, as on the nodes that a rollout has not reached. test/node upgrades an agent.
func TestUpgradeRunningSandbox(t *testing.T) {
	s := startReleasedSandbox(t, upgradeFleet)
	createPod := func(name, limits string, options ...PodOption) {
		RequireNoError(t, s.client.Create(t.Context(), NewPod(name, limits, options...)))
	}
	waitForRunning := func(name string) {
		s.waitForOutput("get pod "+name+" -o jsonpath={.status.phase}", "Running")
	}
	onArc := WithHostname("arc-0")

	RequireNoError(t, s.client.Create(t.Context(), &v1alpha1.GPUPolicy{Name: "kept", Spec: v1alpha1.GPUPolicySpec{MaxTenants: new(int32(3))}}))
	s.runKubectl("label gpucard spare-0-0000-03-00-0 owner=lab")
	s.runKubectl(`patch gpucard spare-0-0000-03-00-0 --type=merge -p {"spec":{"unschedulable":true}}`)
	createPod("llm", "vram=8Gi", onArc, WithAnnotation(kubelet.AnnotationVRAMUsed, "6Gi"))
	createPod("transcoder", "vram=2Gi", onArc)
	createPod("instance", "mig-3g.40gb=1")
	for _, name := range []string{"llm", "transcoder", "instance"} {
		waitForRunning(name)
	}
	createPod("waiting", "vram=2744Mi", onArc)
	s.waitForOutput("get pod waiting -o jsonpath={.status.conditions[*].reason}", "Unschedulable")
	s.waitForOutput(getWorkingSet, "6Gi")
	expectedOutputs := map[string]string{}
	for _, commandLine := range []string{getTenants, getSettings, getWorkingSet} {
		expectedOutputs[commandLine] = s.runKubectl(commandLine)
	}

	// As with two runs of kubectl apply, the field manager is that of the installation.
	for _, path := range []string{"manifests/install.yaml", "manifests/fill-scheduler-name.yaml"} {
		s.runKubectl("apply --server-side --field-manager=berth-sandbox -f " + path)
	}
	// The released programs keep working while the new pods start.
	createPod("during", "mig-1g.10gb=1")
	waitForRunning("during")
	s.replaceProgram(sandbox.Controller)
	s.replaceProgram(sandbox.Scheduler)

	// The current programs count the grants of the release, and the released agents accept their grants.
	createPod("after", "mig-2g.20gb=1")
	waitForRunning("after")
	s.waitForOutput("get gpucard dgx-0-0000-18-00-0 -o jsonpath={.status.tenants}", "instance", "during", "after")
	s.waitForOutput("get pod waiting -o jsonpath={.status.conditions[*].message}", "is 1Gi short")
	s.runKubectl("annotate pod transcoder " + v1alpha1.AnnotationResizePrefix + "main=1Gi")
	s.waitForOutput("get pod transcoder -o jsonpath={.status.conditions[*].message}", "upgrade the agent")
	s.waitForOutput("berth usage", "default")
	for commandLine, expected := range expectedOutputs {
		RequireNoError(t, CheckValue("output of kubectl "+commandLine, s.runKubectl(commandLine), expected))
	}

	s.runKubectl("delete pod transcoder")
	waitForRunning("waiting")
}

// TestUpgradeChart installs the chart of the last release, and upgrades it with the flag that CHANGELOG.md names.
func TestUpgradeChart(t *testing.T) {
	releasedDir := t.TempDir()
	runScript(t, releasedDir, `git -C "$ROOT" archive `+getReleasedCommit(t)+" manifests/chart | tar -x")
	c := startClusterWithoutBerth(t)
	c.RunHelm("install", releaseName, filepath.Join(releasedDir, "manifests", "chart"),
		"--namespace="+releaseNamespace, "--create-namespace", "--set=scheduler.replicas=3")
	c.RunKubectl("wait", "--for=condition=Established", "crd", "--all")
	c.ApplyManifests("{apiVersion: berth.sh/v1alpha1, kind: GPUPolicy, metadata: {name: kept}, spec: {maxTenants: 3}}")

	c.RunHelm(buildHelmArgs("upgrade", "--reset-then-reuse-values")...)

	waitForUserPolicy(c)
	c.WaitForOutput("get deployment berth-scheduler -n gpu-sharing -o jsonpath={.spec.replicas}", "3")
	c.WaitForOutput("get gpunodepools,gpuworkers,gpuusagerecords --as=system:serviceaccount:gpu-sharing:berth-controller", "No resources")
	c.WaitForOutput("get crd gpucards.berth.sh -o yaml", "linkGroup")
}
