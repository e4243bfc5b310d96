package jobspec

import (
	"regexp"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/pkg/worker/engine"
	. "github.com/berth-sh/berth/test/fixture"
)

// FuzzParse checks that an accepted Job has one container, requests a card, and has no access to the workstation. podFields
// is YAML that is merged into a valid pod.
func FuzzParse(f *testing.F) {
	const container = "name: main, image: example.com/a, resources: {limits: {berth.sh/vram: 1Gi}}"
	f.Add("{hostPID: false, hostIPC: false, hostNetwork: false, containers: [{" + container + ", securityContext: {privileged: false}}]}")
	f.Add("{volumes: [{name: a, emptyDir: {medium: Memory}}], containers: [{" + container + ", volumeMounts: [{name: a, mountPath: /a}]}]}")
	f.Add("{volumes: [{name: a, hostPath: {path: /}}]}")
	// Decoding such a quantity takes minutes, and the API server has done it before a worker sees the Job.
	longExponentPattern := regexp.MustCompile(`[eE][-+]?[0-9]{3}`)

	f.Fuzz(func(t *testing.T, podFields string) {
		job := NewWorkerJob(NewPod("a", "vram=1Gi"))
		if longExponentPattern.MatchString(podFields) || yaml.Unmarshal([]byte(podFields), &job.Spec.Template.Spec) != nil {
			return
		}
		spec, err := Parse(job)
		if err != nil {
			return
		}
		pod := &spec.Pod.Spec
		if len(pod.Containers) != 1 || len(pod.InitContainers) > 0 || spec.Request == nil || pod.HostPID || pod.HostIPC || pod.HostNetwork {
			t.Fatalf("the pod %+v was accepted", pod)
		}
		if security := spec.Container().SecurityContext; security != nil && security.Privileged != nil && *security.Privileged {
			t.Fatal("a privileged container was accepted")
		}
		for _, mount := range spec.Container().VolumeMounts {
			if volume := spec.findVolume(mount.Name); volume == nil || volume.HostPath != nil || engine.ValidateMountPath(mount.MountPath) != nil {
				t.Fatalf("the mount %+v of volume %+v was accepted", mount, volume)
			}
		}
	})
}
