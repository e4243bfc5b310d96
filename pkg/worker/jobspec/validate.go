// Package jobspec converts a Job to the container that runs it. The package has no client and no clock.
//
// Parse accepts only the fields in an allow-list, so a field that a later Kubernetes adds is rejected, not ignored.
package jobspec

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	"github.com/berth-sh/berth/pkg/worker/engine"
)

const (
	podPath       = "spec.template.spec"
	containerPath = podPath + ".containers[0]"
)

// Spec is a Job that a worker can run. It is immutable.
type Spec struct {
	// Pod is the Job's template, with the Job's namespace and name and the requests that its limits imply.
	Pod     *corev1.Pod
	Request *request.Request
	// Image is the container's image, with its registry and its tag or digest.
	Image string
}

// Container returns the pod's only container.
func (s *Spec) Container() *corev1.Container {
	return &s.Pod.Spec.Containers[0]
}

// GracePeriod returns the time between SIGTERM and SIGKILL.
func (s *Spec) GracePeriod() time.Duration {
	seconds := ptr.Deref(s.Pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	return time.Duration(min(seconds, math.MaxInt32)) * time.Second
}

// Parse returns the Spec of job, or an error that names every field that a worker cannot honor.
func Parse(job *batchv1.Job) (*Spec, error) {
	encodedJob, err := json.Marshal(job)
	if err != nil {
		return nil, fmt.Errorf("encoding the Job: %w", err)
	}
	if err := CheckFields(encodedJob); err != nil {
		return nil, err
	}
	template := job.Spec.Template.DeepCopy()
	spec := &Spec{Pod: &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}}
	spec.Pod.Namespace = job.Namespace
	spec.Pod.Name = job.Name
	request.SetDefaultRequests(&spec.Pod.Spec)
	if count := len(spec.Pod.Spec.Containers); count != 1 {
		return nil, fmt.Errorf("%s.containers has %d containers, but a worker runs exactly one", podPath, count)
	}

	violations := slices.Concat(listAnnotationViolations(spec.Pod), spec.listVolumeViolations())
	if err := workerjob.ValidateSpec(job); err != nil {
		violations = append(violations, err.Error())
	}
	if spec.Image, err = engine.NormalizeImageName(spec.Container().Image); err != nil {
		violations = append(violations, fmt.Sprintf("%s.image is invalid: %v", containerPath, err))
	}
	spec.Request, err = request.Parse(spec.Pod)
	if err != nil {
		violations = append(violations, err.Error())
	} else if spec.Request == nil {
		violations = append(violations,
			fmt.Sprintf("%s.resources.limits has neither %s nor %s", containerPath, v1alpha1.ResourceVRAM, v1alpha1.ResourceGPU))
	}
	if err := joinViolations(violations); err != nil {
		return nil, err
	}
	return spec, nil
}

// CheckFields returns an error that names each field of a JSON-encoded Job's spec that is not in the allow-list. Only
// the API server's own encoding has the fields that are newer than this program's Go types.
func CheckFields(encodedJob []byte) error {
	var job struct {
		Spec map[string]any `json:"spec"`
	}
	if err := json.Unmarshal(encodedJob, &job); err != nil {
		return fmt.Errorf("decoding the Job: %w", err)
	}
	return joinViolations(newJobAllowList().listViolations("spec", job.Spec))
}

func joinViolations(violations []string) error {
	if len(violations) == 0 {
		return nil
	}
	return errors.New(strings.Join(violations, "; "))
}

func listAnnotationViolations(pod *corev1.Pod) []string {
	var violations []string
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if !isAnnotationAllowed(key) {
			violations = append(violations, fmt.Sprintf("spec.template.metadata.annotations[%s] is not supported", key))
		}
	}
	return violations
}

func (s *Spec) listVolumeViolations() []string {
	var violations []string
	for index, volume := range s.Pod.Spec.Volumes {
		if volume.EmptyDir != nil && volume.EmptyDir.SizeLimit != nil && !isInMemory(&volume) {
			violations = append(violations, fmt.Sprintf("%s.volumes[%d].emptyDir.sizeLimit is supported only with medium Memory", podPath, index))
		}
	}
	mountCounts := map[string]int{}
	for index, mount := range s.Container().VolumeMounts {
		mountPath := fmt.Sprintf("%s.volumeMounts[%d]", containerPath, index)
		if err := engine.ValidateMountPath(mount.MountPath); err != nil {
			violations = append(violations, fmt.Sprintf("%s.mountPath %v", mountPath, err))
		}
		mountCounts[mount.Name]++
		volume := s.findVolume(mount.Name)
		switch {
		case volume == nil:
			violations = append(violations, mountPath+".name is not the name of a volume")
		case isInMemory(volume) && (mount.ReadOnly || mountCounts[mount.Name] > 1):
			violations = append(violations, mountPath+" must be the only mount of its emptyDir with medium Memory, and must be writable")
		}
	}
	return violations
}

// findVolume returns the pod's volume named name, or nil.
func (s *Spec) findVolume(name string) *corev1.Volume {
	index := slices.IndexFunc(s.Pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == name })
	if index < 0 {
		return nil
	}
	return &s.Pod.Spec.Volumes[index]
}

func isInMemory(volume *corev1.Volume) bool {
	return volume.EmptyDir != nil && volume.EmptyDir.Medium == corev1.StorageMediumMemory
}
