// Package workload derives from a pod which workload it belongs to and which revision of that workload it runs.
// Every function reads only its arguments, so the scheduler, the controller and the CLI agree without API calls.
package workload

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/core/objectname"
)

const (
	// maxCronJobDelay is how long after its scheduled time a CronJob's pod may be created, for example
	// because the Job was suspended.
	maxCronJobDelay = 90 * 24 * time.Hour
	// maxClockSkew is how long before its scheduled time a CronJob's pod may appear to have been created.
	maxClockSkew = 24 * time.Hour
)

// The labels that JobSet and KServe add to the pods that they create indirectly.
const (
	labelJobSetName        = "jobset.sigs.k8s.io/jobset-name"
	labelReplicatedJobName = "jobset.sigs.k8s.io/replicatedjob-name"
	labelInferenceService  = "serving.kserve.io/inferenceservice"
	labelKServeComponent   = "component"
)

// cronJobSuffixPattern matches the scheduled time, in minutes since the Unix epoch, that a CronJob appends to the
// name of each Job. The range is 26000000 to 99999999, which starts in 2019 and so excludes dates such as 20270105.
var cronJobSuffixPattern = regexp.MustCompile(`-(2[6-9]|[3-9]\d)\d{6}$`)

// Identity is what a pod and all of its replacements have in common.
type Identity struct {
	Namespace string
	// Kind is the API kind of the workload, or "Pod" for a pod without a controller.
	Kind string
	Name string
}

// Key returns "<namespace>/<lowercase kind>/<name>", for example "default/deployment/llm".
// GPUCard statuses store this format, so it must not change.
func (i Identity) Key() string {
	return i.Namespace + "/" + i.FormatKindAndName()
}

// FormatKindAndName returns the workload as kubectl writes it, for example "deployment/llm".
func (i Identity) FormatKindAndName() string {
	return strings.ToLower(i.Kind) + "/" + i.Name
}

// GetController returns the owner that would replace pod. It returns nil for a bare or static pod.
func GetController(pod *corev1.Pod) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind == "Node" {
		return nil
	}
	return owner
}

// IsJobPod reports whether pod belongs to a Job, so that it runs to completion and loses its work in a restart.
func IsJobPod(pod *corev1.Pod) bool {
	owner := GetController(pod)
	return owner != nil && owner.Kind == "Job"
}

// ResolveIdentity returns the workload that pod belongs to. Deployments and CronJobs are inferred from the name of
// the pod's controller, so the result is correct even if no informer has seen that ReplicaSet or Job yet.
func ResolveIdentity(pod *corev1.Pod) Identity {
	owner := GetController(pod)
	if owner == nil {
		return Identity{Namespace: pod.Namespace, Kind: "Pod", Name: pod.Name}
	}
	switch owner.Kind {
	case "ReplicaSet":
		if name, found := cutTemplateHash(owner.Name, pod.Labels); found {
			return Identity{Namespace: pod.Namespace, Kind: "Deployment", Name: name}
		}
	case "Job":
		if name, found := cutScheduledTime(owner.Name, pod.CreationTimestamp.Time); found {
			return Identity{Namespace: pod.Namespace, Kind: "CronJob", Name: name}
		}
	}
	return Identity{Namespace: pod.Namespace, Kind: owner.Kind, Name: owner.Name}
}

// GetKey returns the Key of the workload that pod belongs to.
func GetKey(pod *corev1.Pod) string {
	return ResolveIdentity(pod).Key()
}

// GetManifestKey returns the key of the object that a user's manifest declares for a running pod.
// The result differs from GetKey only for the pods of a JobSet or a KServe predictor.
func GetManifestKey(pod *corev1.Pod) string {
	if jobSetName := pod.Labels[labelJobSetName]; jobSetName != "" {
		name := jobSetName + "/" + pod.Labels[labelReplicatedJobName]
		return Identity{Namespace: pod.Namespace, Kind: "JobSet", Name: name}.Key()
	}
	serviceName := pod.Labels[labelInferenceService]
	if serviceName != "" && pod.Labels[labelKServeComponent] == "predictor" {
		return Identity{Namespace: pod.Namespace, Kind: "InferenceService", Name: serviceName}.Key()
	}
	return GetKey(pod)
}

// GetWorkingSetName returns the name of the WorkingSet that has the usage history of a container of pod.
func GetWorkingSetName(pod *corev1.Pod, containerName string) string {
	identity := ResolveIdentity(pod)
	return objectname.ForWorkingSet(identity.Kind, identity.Name, containerName)
}

// cutTemplateHash returns replicaSetName without its template hash. A ReplicaSet that is one revision of another
// object ends in a hash that is also a label of its pods. Controllers other than Deployment prefix the label's key.
func cutTemplateHash(replicaSetName string, podLabels map[string]string) (name string, found bool) {
	name, hash, hasSeparator := strings.CutLast(replicaSetName, "-")
	if !hasSeparator || name == "" {
		return "", false
	}
	for key, value := range podLabels {
		if strings.HasSuffix(key, "pod-template-hash") && value == hash {
			return name, true
		}
	}
	return "", false
}

// cutScheduledTime returns jobName without the suffix that a CronJob appends. The suffix must be a time close to
// podCreatedAt, which excludes most Jobs that are named after a date, such as etl-31012027.
func cutScheduledTime(jobName string, podCreatedAt time.Time) (name string, found bool) {
	suffix := cronJobSuffixPattern.FindString(jobName)
	if suffix == "" {
		return "", false
	}
	minutes, err := strconv.ParseInt(strings.TrimPrefix(suffix, "-"), 10, 64)
	if err != nil {
		return "", false
	}
	if !podCreatedAt.IsZero() {
		delay := podCreatedAt.Sub(time.Unix(minutes*60, 0))
		if delay <= -maxClockSkew || delay >= maxCronJobDelay {
			return "", false
		}
	}
	return strings.TrimSuffix(jobName, suffix), true
}
