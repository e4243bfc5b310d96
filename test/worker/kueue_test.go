//go:build node

package worker

import (
	"path/filepath"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/test/harness"
	"github.com/berth-sh/berth/test/kueueinstall"
)

// TestKueueOverflow runs the example queue with the real worker. Package test/kueue has the cases that need no container.
func TestKueueOverflow(t *testing.T) {
	shared := startEnvironment(t, oneNodeFleet)
	exampleDirectory := filepath.Join(harness.RepositoryRoot(), "manifests", "examples", "worker")
	kueueinstall.Start(shared.cluster)
	kueueinstall.ApplyQueues(shared.cluster, filepath.Join(exampleDirectory, "queue.yaml"))
	w := shared.newWorkstation(t, "desk", workstationOptions{namespace: "lab"})

	// The example Job takes 8Gi of the cluster's quota of 10Gi.
	w.RunKubectl("create", "-f", filepath.Join(exampleDirectory, "job.yaml"))
	w.WaitForOutput("get pods -n lab", "render-attempt-1", "Running")

	overflow := w.newJob("overflow", runUntilReleased)
	overflow.Spec.Template.Annotations = map[string]string{v1alpha1.AnnotationPreemptible: "true"}
	w.CreateObject(overflow)
	w.WaitForOutput("get workloads.kueue.x-k8s.io,events -n lab -o=yaml", "No worker is available: desk is not Ready (Unreported)")
	w.RequireEqual("spec.suspend without a worker", *w.getJob("overflow").Spec.Suspend, true)

	w.startWorker()
	w.waitForRunning("overflow", 1)
	w.waitForSharedFile("overflow", "started\n")
	w.WaitForOutput("berth cards", "desk Ready", "lab/overflow (4Gi)")
	w.WaitForOutput("berth top -n lab", "render-attempt-1", "overflow desk")
	w.RequireContains(w.RunKubectl("berth", "explain", "-n", "lab", "job/overflow"), "Worker desk runs attempt 1")
	doctorOutput, _ := w.TryKubectl("berth", "doctor")
	w.RequireContains(doctorOutput, "Ready, with 1 card and 1 Job", "each worker is restricted")

	// A paused worker returns its Job to Kueue, which admits it again after the worker has resumed.
	w.runCommand("pause")
	w.waitForSharedFile("overflow", "started\nterminated\n")
	w.WaitForOutput("berth explain -n lab job/overflow", "spec.suspend is true", "is not Ready (Paused)")
	w.writeSharedFile("release")
	w.runCommand("resume")
	w.waitForCompletion("overflow")

	// The worker never ran the Job that Kueue assigned to the cluster.
	w.RequireContains(w.RunKubectl("berth", "explain", "-n", "lab", "job/render"), "attempt 1 runs as Job render-attempt-1")
}
