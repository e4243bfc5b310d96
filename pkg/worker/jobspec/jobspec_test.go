package jobspec

import (
	"cmp"
	"errors"
	"fmt"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/worker/config"
	"github.com/berth-sh/berth/pkg/worker/engine"
	. "github.com/berth-sh/berth/test/fixture"
)

// jobParts are YAML flow mapping entries to add to a valid Job.
type jobParts struct {
	job, annotations, pod, container string
	// image and limits replace the defaults.
	image, limits string
}

func (p jobParts) parse(t *testing.T) (*Spec, error) {
	t.Helper()
	manifest := fmt.Sprintf(
		"{metadata: {name: train, namespace: lab}, spec: {template: {metadata: {annotations: {%s}}, spec: {containers: [{name: main, image: %q, "+
			"resources: {limits: {%s}}, %s}], %s}}, %s}}",
		p.annotations, cmp.Or(p.image, "busybox"), cmp.Or(p.limits, "berth.sh/vram: 4Gi"), p.container, p.pod, p.job)
	job := &batchv1.Job{}
	RequireNoError(t, yaml.UnmarshalStrict([]byte(manifest), job))
	return Parse(job)
}

func TestParseNamesUnsupportedFields(t *testing.T) {
	const claim = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"
	testCases := map[string]struct {
		parts    jobParts
		expected string
	}{
		"host PID":        {jobParts{pod: "hostPID: true"}, "spec.template.spec.hostPID is not supported"},
		"host IPC":        {jobParts{pod: "hostIPC: true"}, "spec.template.spec.hostIPC"},
		"init container":  {jobParts{pod: "initContainers: [{name: setup}]"}, "spec.template.spec.initContainers"},
		"service account": {jobParts{pod: "serviceAccountName: admin"}, "spec.template.spec.serviceAccountName"},
		"empty affinity":  {jobParts{pod: "affinity: {}"}, "spec.template.spec.affinity"},
		"sysctl":          {jobParts{pod: "securityContext: {sysctls: [{name: a, value: b}]}"}, "spec.securityContext.sysctls"},
		"Secret volume":   {jobParts{pod: "volumes: [{name: a, secret: {}}]"}, "volumes[0].secret"},
		"disk size limit": {jobParts{pod: "volumes: [{name: a, emptyDir: {sizeLimit: 1Gi}}]"}, "volumes[0].emptyDir.sizeLimit"},
		"privileged":      {jobParts{container: "securityContext: {privileged: true}"}, `privileged is "true", but must be false`},
		"capability":      {jobParts{container: "securityContext: {capabilities: {add: [SYS_ADMIN]}}"}, "capabilities.add"},
		"no seccomp":      {jobParts{container: "securityContext: {seccompProfile: {type: Unconfined}}"}, "seccompProfile.type"},
		"probe":           {jobParts{container: "livenessProbe: {}"}, "containers[0].livenessProbe"},
		"pod IP":          {jobParts{container: "env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]"}, "env[0].valueFrom.fieldRef.fieldPath"},
		"subPath":         {jobParts{pod: claim, container: "volumeMounts: [{name: data, mountPath: /a, subPath: b}]"}, "volumeMounts[0].subPath"},
		"comma in path":   {jobParts{pod: claim, container: `volumeMounts: [{name: data, mountPath: "/a,b"}]`}, "volumeMounts[0].mountPath"},
		"missing volume":  {jobParts{container: "volumeMounts: [{name: data, mountPath: /a}]"}, "volumeMounts[0].name"},
		"image directory": {jobParts{image: "dir:/srv/image"}, "containers[0].image is invalid"},
		"vendor resource": {jobParts{limits: "nvidia.com/gpu: 1"}, "resources.limits.nvidia.com/gpu"},
		"burstable":       {jobParts{limits: "berth.sh/vram: 4Gi, berth.sh/vram-min: 1Gi"}, "limits.berth.sh/vram-min"},
		"no card":         {jobParts{limits: "cpu: 1"}, "resources.limits has neither"},
		"annotation":      {jobParts{annotations: "berth.sh/deadline-bound: 'true'"}, "annotations[berth.sh/deadline-bound]"},
		"resize":          {jobParts{annotations: "resize.berth.sh/main: 1Gi"}, "annotations[resize.berth.sh/main]"},
		"invalid flag":    {jobParts{annotations: "berth.sh/preemptible: maybe"}, "berth.sh/preemptible"},
		"parallelism":     {jobParts{job: "parallelism: 2"}, "spec.parallelism"},
		"success policy":  {jobParts{job: "successPolicy: {rules: []}"}, "spec.successPolicy"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			_, err := tc.parts.parse(t)
			RequireNoError(t, CheckErrorContains(err, tc.expected))
		})
	}
}

func TestCheckFieldsRejectsFieldsThatGoTypesLack(t *testing.T) {
	err := CheckFields([]byte(`{"spec": {"future": 1, "template": {"spec": {"containers": [{"name": "a", "future": {}}]}}}}`))
	RequireNoError(t, CheckErrorContains(err, "spec.future is not supported", "spec.template.spec.containers[0].future is not supported"))
}

func TestResolveEnvironment(t *testing.T) {
	readObject := func(name string) (map[string]string, error) {
		switch name {
		case "settings":
			return map[string]string{"A": "1", "B": "2"}, nil
		case "private":
			return nil, apierrors.NewForbidden(corev1.Resource("secrets"), name, errors.New("no right"))
		default:
			return nil, apierrors.NewNotFound(corev1.Resource("secrets"), name)
		}
	}
	testCases := map[string]struct{ container, expected string }{
		"env overrides envFrom": {"envFrom: [{configMapRef: {name: settings}}], env: [{name: A, value: x}]", "map[A:x B:2] <nil>"},
		"references":            {"env: [{name: A, value: x}, {name: B, value: '$(A) $$(A) $(C)'}]", "map[A:x B:x $(A) $(C)] <nil>"},
		"worker name":           {"env: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]", "map[A:desk] <nil>"},
		"optional object":       {"envFrom: [{secretRef: {name: absent, optional: true}}]", "map[] <nil>"},
		"optional key":          {"env: [{name: A, valueFrom: {secretKeyRef: {name: settings, key: C, optional: true}}}]", "map[] <nil>"},
		"missing key":           {"env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: C}}}]", `env[0].valueFrom: "settings" has no key "C"`},
		"missing object":        {"envFrom: [{secretRef: {name: absent}}]", `envFrom[0]: secrets "absent" not found`},
		"forbidden optional":    {"envFrom: [{secretRef: {name: private, optional: true}}]", "forbidden"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			spec, err := jobParts{container: tc.container}.parse(t)
			RequireNoError(t, err)
			environment, err := spec.ResolveEnvironment(EnvironmentSources{WorkerName: "desk", ReadConfigMap: readObject, ReadSecret: readObject})
			RequireNoError(t, CheckContains(fmt.Sprintln(environment, err), tc.expected))
		})
	}
}

func TestBuildContainer(t *testing.T) {
	spec, err := jobParts{
		image:  "example.com/trainer",
		limits: "berth.sh/gpu: 1, cpu: 2, memory: 1Gi",
		pod: "securityContext: {runAsUser: 1, runAsGroup: 2, supplementalGroups: [3]}, volumes: [{name: data, persistentVolumeClaim: {claimName: c}}, " +
			"{name: scratch, emptyDir: {}}, {name: shm, emptyDir: {medium: Memory}}]",
		container: "args: ['$(A)'], securityContext: {runAsUser: 4, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}, " +
			"volumeMounts: [{name: data, mountPath: /data}, {name: scratch, mountPath: /tmp}, {name: shm, mountPath: /dev/shm}]",
	}.parse(t)
	RequireNoError(t, err)
	actual, err := spec.BuildContainer(ContainerInputs{
		Config:       &config.Config{Volumes: []config.Volume{{Name: "data", Path: "/srv/data", ReadOnly: true}}},
		Environment:  map[string]string{"A": "1"},
		EmptyDirRoot: "/state",
	})
	RequireNoError(t, err)
	expected := &engine.ContainerSpec{
		Image:               "example.com/trainer:latest",
		Args:                []string{"1"},
		Hostname:            "train",
		Env:                 []string{"A=1"},
		User:                "4:2",
		SupplementalGroups:  []string{"3"},
		DroppedCapabilities: []string{"ALL"},
		IsRootReadOnly:      true,
		MilliCPURequest:     2000,
		MilliCPULimit:       2000,
		MemoryLimit:         size.Gi,
		BindMounts:          []engine.BindMount{{Source: "/srv/data", Target: "/data", IsReadOnly: true}, {Source: "/state/scratch", Target: "/tmp"}},
		TmpfsMounts:         []engine.TmpfsMount{{Target: "/dev/shm", Size: size.Gi}},
	}
	if diff := gocmp.Diff(expected, actual); diff != "" {
		t.Errorf("unexpected container (-expected +actual):\n%s", diff)
	}
}

func TestRunAsNonRootChecksImageUser(t *testing.T) {
	spec, err := jobParts{pod: "securityContext: {runAsNonRoot: true}"}.parse(t)
	RequireNoError(t, err)
	for imageUser, expected := range map[string]bool{"": false, "0:5": false, "app": false, "1000:0": true} {
		_, err := spec.BuildContainer(ContainerInputs{Image: engine.Image{User: imageUser}})
		RequireNoError(t, CheckValue("acceptance of the user "+imageUser, err == nil, expected))
	}
}
