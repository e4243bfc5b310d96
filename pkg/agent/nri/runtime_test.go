package nri

import (
	"testing"

	"github.com/containerd/nri/pkg/api"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestDetectRuntime(t *testing.T) {
	const (
		containerdConfig = "etc/containerd/config.toml"
		dropInConfig     = "etc/containerd/conf.d/nri.toml"
		k3sConfig        = "var/lib/rancher/k3s/agent/etc/containerd/config.toml"
		validatorOn      = "[plugins.'io.containerd.nri.v1.nri'.default_validator]\nenable = true\n"
		// The same table in another TOML syntax, with Windows line endings.
		validatorOff = "[plugins.\"io.containerd.nri.v1.nri\"]\r\ndefault_validator.enable = false\r\n"
	)
	testCases := map[string]struct {
		runtimeName       string
		version           string
		files             map[string]string
		links             map[string]string
		expectedCDI       bool
		expectedValidator metav1.ConditionStatus
	}{
		"containerd 1.7 without the CDI backport": {
			runtimeName:       "containerd",
			version:           "v1.7.29",
			expectedValidator: metav1.ConditionFalse,
		},
		"containerd 1.7 with the CDI backport and a Debian suffix": {
			runtimeName:       "containerd",
			version:           "1.7.30~ds1-1",
			expectedCDI:       true,
			expectedValidator: metav1.ConditionFalse,
		},
		"containerd 2.0": {
			runtimeName:       "containerd",
			version:           "v2.0.11",
			expectedValidator: metav1.ConditionFalse,
		},
		"containerd 2.0 under its module name": {
			runtimeName:       "v2",
			version:           "v2.0.2",
			expectedValidator: metav1.ConditionFalse,
		},
		"containerd 2.1 ignores the validator setting": {
			runtimeName:       "containerd",
			version:           "v2.1.4-k3s1",
			files:             map[string]string{containerdConfig: validatorOn},
			expectedCDI:       true,
			expectedValidator: metav1.ConditionFalse,
		},
		"validator enabled": {
			runtimeName:       "containerd",
			version:           "2.4.2+unknown",
			files:             map[string]string{containerdConfig: validatorOn},
			expectedCDI:       true,
			expectedValidator: metav1.ConditionTrue,
		},
		"validator not configured": {
			runtimeName:       "containerd",
			version:           "v2.2.0",
			files:             map[string]string{containerdConfig: "version = 3\n"},
			expectedCDI:       true,
			expectedValidator: metav1.ConditionFalse,
		},
		"configuration file missing": {
			runtimeName:       "containerd",
			version:           "v2.2.0",
			expectedCDI:       true,
			expectedValidator: metav1.ConditionUnknown,
		},
		"configuration file malformed": {
			runtimeName:       "containerd",
			version:           "v2.2.0",
			files:             map[string]string{containerdConfig: "[plugins"},
			expectedCDI:       true,
			expectedValidator: metav1.ConditionUnknown,
		},
		"import overrides a main file that also imports itself": {
			runtimeName: "containerd",
			version:     "v2.2.0",
			files: map[string]string{
				containerdConfig:               "imports = ['conf.d/*.toml', 'config.toml']\n" + validatorOff,
				"etc/containerd/conf.d/a.toml": validatorOn,
				"etc/containerd/conf.d/b.toml": "",
			},
			expectedCDI:       true,
			expectedValidator: metav1.ConditionTrue,
		},
		"drop-in file that is not imported": {
			runtimeName: "containerd",
			version:     "v2.2.0",
			files: map[string]string{
				containerdConfig:               "version = 3\n",
				"etc/containerd/conf.d/a.toml": validatorOn,
			},
			expectedCDI:       true,
			expectedValidator: metav1.ConditionFalse,
		},
		"containerd 2.4.4 imports drop-in files by default": {
			runtimeName:       "containerd",
			version:           "v2.4.4",
			files:             map[string]string{containerdConfig: "version = 3\n", dropInConfig: validatorOn},
			expectedCDI:       true,
			expectedValidator: metav1.ConditionTrue,
		},
		"containerd 2.4.4 with only a drop-in file": {
			runtimeName:       "containerd",
			version:           "v2.4.4",
			files:             map[string]string{dropInConfig: validatorOn},
			expectedCDI:       true,
			expectedValidator: metav1.ConditionTrue,
		},
		"containerd 2.4.4 with an empty list of imports": {
			runtimeName:       "containerd",
			version:           "v2.4.4",
			files:             map[string]string{containerdConfig: "imports = []\n", dropInConfig: validatorOn},
			expectedCDI:       true,
			expectedValidator: metav1.ConditionFalse,
		},
		"k3s with its data directory behind an absolute link": {
			runtimeName:       "containerd",
			version:           "v2.2.0-k3s1",
			files:             map[string]string{"data/k3s/agent/etc/containerd/config.toml": validatorOn},
			links:             map[string]string{"var/lib/rancher": "/data"},
			expectedCDI:       true,
			expectedValidator: metav1.ConditionTrue,
		},
		"k3s uses its own configuration file": {
			runtimeName:       "containerd",
			version:           "v2.2.0-k3s1",
			files:             map[string]string{containerdConfig: validatorOn, k3sConfig: validatorOff},
			expectedCDI:       true,
			expectedValidator: metav1.ConditionFalse,
		},
		"CRI-O 1.33": {
			runtimeName:       "cri-o",
			version:           "1.33.2",
			expectedValidator: metav1.ConditionFalse,
		},
		"CRI-O 1.34 with a drop-in file": {
			runtimeName: "cri-o",
			version:     "1.34.0",
			files: map[string]string{
				"etc/crio/crio.conf.d/20-nri.conf": "[crio.nri.default_validator]\nnri_enable_default_validator = true\n",
			},
			expectedCDI:       true,
			expectedValidator: metav1.ConditionTrue,
		},
		"unknown runtime": {
			runtimeName:       "other",
			version:           "9",
			expectedValidator: metav1.ConditionUnknown,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			host := fakehost.New(t)
			for path, content := range testCase.files {
				host.WriteFile(path, content)
			}
			for path, target := range testCase.links {
				host.CreateSymlink(path, target)
			}

			actual := detectRuntime(testCase.runtimeName, testCase.version, host.Root, "")

			RequireNoError(t,
				CheckValue("InjectsCDI", actual.InjectsCDI, testCase.expectedCDI),
				CheckValue("ValidatorEnabled", actual.ValidatorEnabled, testCase.expectedValidator),
			)
		})
	}
}

func TestIsSandboxRunning(t *testing.T) {
	testCases := map[string]struct {
		runtimeName    string
		sandboxPID     uint32
		containerState api.ContainerState
		expected       bool
	}{
		"containerd with a sandbox process": {
			runtimeName: containerdName, sandboxPID: 1, containerState: api.ContainerState_CONTAINER_CREATED, expected: true,
		},
		"containerd with a container that never started": {
			runtimeName: containerdName, containerState: api.ContainerState_CONTAINER_CREATED,
		},
		"CRI-O with a container that is about to start": {
			runtimeName: crioName, containerState: api.ContainerState_CONTAINER_CREATED, expected: true,
		},
		"CRI-O with a running container": {
			runtimeName: crioName, containerState: api.ContainerState_CONTAINER_RUNNING, expected: true,
		},
		"CRI-O with a paused container": {
			runtimeName: crioName, containerState: api.ContainerState_CONTAINER_PAUSED, expected: true,
		},
		"CRI-O with a stopped container": {
			runtimeName: crioName, containerState: api.ContainerState_CONTAINER_STOPPED,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			runtime := detectRuntime(testCase.runtimeName, "", t.TempDir(), "")

			actual := runtime.isSandboxRunning(&api.PodSandbox{Pid: testCase.sandboxPID}, []*api.Container{{State: testCase.containerState}})

			RequireNoError(t, CheckValue("the result", actual, testCase.expected))
		})
	}
}
