package kueueworkload

import (
	"fmt"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workerjob"
)

// maxDescribedWorkers limits the length of a check's message.
const maxDescribedWorkers = 5

// FindWorkerLabels returns the nodeLabels of the flavors that workload is assigned if they represent workers, and
// otherwise nil. HasQuota must be true for workload.
func FindWorkerLabels(workload *kueue.Workload, getFlavor FlavorGetter) map[string]string {
	var nodeLabels map[string]string
	for _, assignment := range workload.Status.Admission.PodSetAssignments {
		for _, flavorName := range assignment.Flavors {
			if flavor := getFlavor(string(flavorName)); flavor != nil && len(flavor.Spec.NodeLabels) > 0 {
				nodeLabels = labels.Merge(nodeLabels, flavor.Spec.NodeLabels)
			}
		}
	}
	if !workerjob.SelectsWorkers(nodeLabels) {
		return nil
	}
	return nodeLabels
}

// CheckWorkers returns the best availability among workers for a Job with demand, and a message for the check.
func CheckWorkers(workers []v1alpha1.GPUWorker, demand workerjob.Demand) (workerjob.Availability, string) {
	if len(workers) == 0 {
		return workerjob.Unavailable, "No worker is available: the cluster has no GPUWorker."
	}
	best := workerjob.Unavailable
	var causes []string
	for index := range workers {
		availability, message := workerjob.CheckAvailability(&workers[index], demand)
		if availability == workerjob.Available {
			return availability, fmt.Sprintf("Worker %s %s.", workers[index].Name, message)
		}
		if availability == workerjob.Busy {
			best = availability
		}
		causes = append(causes, workers[index].Name+" "+message)
	}
	if len(causes) > maxDescribedWorkers {
		causes = append(causes[:maxDescribedWorkers], fmt.Sprintf("%d more are omitted", len(causes)-maxDescribedWorkers))
	}
	return best, "No worker is available: " + strings.Join(causes, "; ") + "."
}

// GetQueuedSince returns the time since which a worker could have claimed job, which was admitted at admittedAt.
func GetQueuedSince(job *batchv1.Job, admittedAt time.Time) time.Time {
	queuedSince := admittedAt
	if claim := workerjob.FindCondition(job, v1alpha1.JobClaimed); claim != nil && claim.LastTransitionTime.After(queuedSince) {
		queuedSince = claim.LastTransitionTime.Time
	}
	if retryTime := workerjob.GetRetryTime(job); retryTime.After(queuedSince) {
		queuedSince = retryTime
	}
	return queuedSince
}
