//go:build node

package worker

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workerjob"
)

const (
	chaosJobCount = 200
	// completionsPerFault ties the faults to the progress, so that a slow machine gets the same number of them.
	completionsPerFault = 10
	// chaosStallTimeout is the longest time without any write to a Job.
	chaosStallTimeout = 2 * time.Minute
)

// jobAuditor checks every write to the Jobs of one namespace.
type jobAuditor struct {
	t          *testing.T
	jobsByName map[string]*batchv1.Job
	// completionCounts is keyed by worker name.
	completionCounts map[string]int
	completionCount  int
	expiredCount     int
}

// recordWrite requires that an attempt begins only after the previous one has ended, that only the active attempt
// completes the Job, and that a complete Job never changes.
func (a *jobAuditor) recordWrite(job *batchv1.Job) {
	old, exists := a.jobsByName[job.Name]
	a.jobsByName[job.Name] = job
	if !exists {
		return
	}
	oldAttempt, wasActive := workerjob.GetActiveAttempt(old)
	newAttempt, _ := workerjob.GetLastAttempt(job)
	switch {
	case workerjob.IsFinished(old), job.Status.Failed != 0, job.Status.Succeeded > 1, job.Status.Active > 1,
		wasActive && newAttempt != oldAttempt,
		job.Status.Succeeded == 1 && !wasActive:
		a.t.Fatalf("the status of Job %s changed from\n%+v\nto\n%+v", job.Name, old.Status, job.Status)
	case job.Status.Succeeded == 1:
		a.completionCount++
		a.completionCounts[newAttempt.Worker]++
	case wasActive && job.Status.Active == 0 && strings.Contains(workerjob.FindCondition(job, v1alpha1.JobClaimed).Message, "Lease"):
		a.expiredCount++
	}
}

// hasActiveJobOn reports whether the named worker has claimed a Job.
func (a *jobAuditor) hasActiveJobOn(workerName string) bool {
	for _, job := range a.jobsByName {
		if active, exists := workerjob.GetActiveAttempt(job); exists && active.Worker == workerName {
			return true
		}
	}
	return false
}

// testExactlyOnce runs Jobs on two workers, which are in turn killed with SIGKILL and cut off from the API server. Every
// second cut lasts until the worker's Jobs have been requeued.
func testExactlyOnce(t *testing.T, shared *environment) {
	options := workstationOptions{namespace: "chaos", config: []string{shortLease}}
	workers := []*workstation{shared.startWorkstation(t, "chaos-a", options), shared.startWorkstation(t, "chaos-b", options)}
	first := workers[0]
	jobWatch, err := first.Client.Watch(t.Context(), &batchv1.JobList{}, client.InNamespace(options.namespace))
	first.RequireNoError(err)
	defer jobWatch.Stop()
	auditor := &jobAuditor{t: t, jobsByName: map[string]*batchv1.Job{}, completionCounts: map[string]int{}}
	go func() {
		for index := range chaosJobCount {
			job := first.newJob(fmt.Sprintf("job-%03d", index), "echo run >> $HOSTNAME", withLimit(v1alpha1.ResourceVRAM, "7Gi"))
			if err := first.Client.Create(t.Context(), job); err != nil {
				t.Errorf("creating Job %s: %v", job.Name, err)
			}
		}
	}()

	faultCount := 0
	var isolated *workstation
	for auditor.completionCount < chaosJobCount {
		select {
		case event := <-jobWatch.ResultChan():
			if event.Type != watch.Added && event.Type != watch.Modified {
				t.Fatalf("unexpected watch event %+v", event)
			}
			auditor.recordWrite(event.Object.(*batchv1.Job))
		case <-time.After(chaosStallTimeout):
			t.Fatalf("no Job changed for %s, with %d complete", chaosStallTimeout, auditor.completionCount)
		}
		if isolated != nil && !auditor.hasActiveJobOn(isolated.name) {
			isolated.network.isCut.Store(false)
			isolated = nil
		}
		victim := workers[faultCount%len(workers)]
		if victim == isolated || auditor.completionCount < (faultCount+1)*completionsPerFault {
			continue
		}
		// The fault would otherwise always follow a write.
		time.Sleep(rand.N(300 * time.Millisecond))
		switch faultCount % 5 {
		case 1:
			victim.network.isCut.Store(true)
			time.Sleep(time.Second)
			victim.network.isCut.Store(false)
		case 3:
			if isolated != nil || !auditor.hasActiveJobOn(victim.name) {
				continue
			}
			victim.network.isCut.Store(true)
			isolated = victim
		default:
			victim.process.Kill()
			victim.startWorker()
		}
		faultCount++
	}

	repeatedCount := 0
	for _, w := range workers {
		w.network.isCut.Store(false)
		w.waitForContainerCount(0)
	}
	for name, audited := range auditor.jobsByName {
		job := first.waitForCompletion(name)
		first.RequireEqual("resourceVersion of "+name, job.ResourceVersion, audited.ResourceVersion)
		last, _ := workerjob.GetLastAttempt(job)
		lastWorker := workers[slices.IndexFunc(workers, func(w *workstation) bool { return w.name == last.Worker })]
		runCount := strings.Count(workers[0].readSharedFile(name)+workers[1].readSharedFile(name), "run\n")
		if lastWorker.readSharedFile(name) == "" || runCount > int(last.Number) {
			t.Errorf("Job %s completed in %s, but its container ran %d times, and wrote %q there", name, last, runCount, lastWorker.readSharedFile(name))
		}
		if runCount > 1 {
			repeatedCount++
		}
	}
	t.Logf("%d faults; completions by worker: %v; %d attempts requeued after a Lease expired; %d Jobs ran more than once",
		faultCount, auditor.completionCounts, auditor.expiredCount, repeatedCount)
	if len(auditor.completionCounts) != len(workers) || auditor.expiredCount == 0 {
		t.Error("expected completions on both workers, and an attempt that was requeued after a Lease expired")
	}
}
