package workerjob

import (
	"errors"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// kueuePodSetLabel is in a Job's pod template from its admission by Kueue until its eviction.
const kueuePodSetLabel = "kueue.x-k8s.io/podset"

// IsAdmittedToCluster reports whether Kueue has admitted job to a ResourceFlavor that represents nodes. Kueue copies
// the flavor's nodeLabels into the pod template, so the node selector identifies a flavor that represents workers.
func IsAdmittedToCluster(job *batchv1.Job) bool {
	_, isAdmitted := job.Spec.Template.Labels[kueuePodSetLabel]
	return isAdmitted && !SelectsWorkers(job.Spec.Template.Spec.NodeSelector)
}

// SelectsWorkers reports whether a node selector, or a ResourceFlavor's nodeLabels, refers to workers.
func SelectsWorkers(nodeSelector map[string]string) bool {
	_, exists := nodeSelector[v1alpha1.LabelWorker]
	return exists
}

// MatchesWorker reports whether worker has every label of nodeSelector. The labels in the object's metadata, which
// only an administrator can write, take precedence over those that the worker reports.
func MatchesWorker(nodeSelector map[string]string, worker *v1alpha1.GPUWorker) bool {
	workerLabels := labels.Merge(worker.Status.Labels, worker.Labels)
	workerLabels[v1alpha1.LabelWorker] = "true"
	workerLabels[corev1.LabelHostname] = worker.Name
	return labels.SelectorFromValidatedSet(nodeSelector).Matches(workerLabels)
}

// ValidateSpec returns an error that names each field of job, outside its pod template, that the protocol cannot honor.
func ValidateSpec(job *batchv1.Job) error {
	var errs []error
	parallelism := ptr.Deref(job.Spec.Parallelism, 1)
	if min(parallelism, ptr.Deref(job.Spec.Completions, parallelism)) > 1 {
		errs = append(errs, fmt.Errorf("spec.parallelism is %d, but a worker Job runs one pod at a time", parallelism))
	}
	// backoffLimitPerIndex, maxFailedIndexes and successPolicy are valid only in an Indexed Job.
	if ptr.Deref(job.Spec.CompletionMode, batchv1.NonIndexedCompletion) != batchv1.NonIndexedCompletion {
		errs = append(errs, fmt.Errorf("spec.completionMode is %s, but a worker Job must be NonIndexed", *job.Spec.CompletionMode))
	}
	if job.Spec.Scheduling != nil {
		errs = append(errs, errors.New("spec.scheduling is set, but a worker Job cannot be part of a pod group"))
	}
	return errors.Join(errs...)
}
