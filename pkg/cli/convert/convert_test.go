package convert_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/convert"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

// legacyDeployment requests one nvidia.com/gpu, which is a whole card unless the card is shared.
const legacyDeployment = `kind: Deployment
metadata: {name: llm}
spec: {template: {spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]}}}
`

// newTimeSlicingCluster returns a node that shares its cards, and a recommendation of 3Gi for legacyDeployment.
func newTimeSlicingCluster(t *testing.T) *fakecluster.Cluster {
	t.Helper()
	cluster := fakecluster.New(t, "nodes: [{name: n}]")
	cluster.Add(
		&corev1.Node{Name: "shared", Labels: map[string]string{"nvidia.com/gpu.replicas": "4"}},
		&v1alpha1.WorkingSet{
			Namespace: metav1.NamespaceDefault,
			Name:      objectname.ForWorkingSet("Deployment", "llm", "main"),
			Status:    v1alpha1.WorkingSetStatus{Recommended: new(resource.MustParse("3Gi"))},
		},
	)
	return cluster
}

func TestConvertChoosesBudget(t *testing.T) {
	testCases := map[string]struct {
		flags         []string
		expectedLimit string
		expectedError string
	}{
		"recommendation from the cluster": {
			expectedLimit: "berth.sh/vram: 3Gi",
		},
		"default budget overrides the recommendation": {
			flags:         []string{"--vram=1Gi"},
			expectedLimit: "berth.sh/vram: 1Gi",
		},
		"container's budget overrides the workload's": {
			flags:         []string{"--vram=1Gi", "--vram=llm=2Gi", "--vram=llm/main=4Gi"},
			expectedLimit: "berth.sh/vram: 4Gi",
		},
		"--local ignores the node labels": {
			flags:         []string{"--local"},
			expectedLimit: "berth.sh/gpu: 1",
		},
		"--shared=false overrides the node labels": {
			flags:         []string{"--shared=false"},
			expectedLimit: "berth.sh/gpu: 1",
		},
		"named budget implies sharing": {
			flags:         []string{"--local", "--vram=llm=2Gi"},
			expectedLimit: "berth.sh/vram: 2Gi",
		},
		"name that matches no workload": {
			flags:         []string{"--vram=lmm=2Gi"},
			expectedError: "--vram lmm: no workload or container of that name",
		},
		"budget without a unit": {
			flags:         []string{"--vram=4096"},
			expectedError: `"4096" is not a size`,
		},
		"standard input in place": {
			flags:         []string{"--in-place"},
			expectedError: "standard input cannot be converted in place",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			f := clitest.NewFactory(newTimeSlicingCluster(t).Clients())
			f.Stdin = legacyDeployment

			result := f.Execute(t, convert.NewCommand, append(testCase.flags, "-f", "-")...)

			result.RequireError(t, testCase.expectedError)
			fixture.RequireNoError(t, fixture.CheckContains(result.Stdout, testCase.expectedLimit))
		})
	}
}

func TestConvertInPlace(t *testing.T) {
	testCases := map[string]struct {
		flags             []string
		expectedConverted []string
		expectedError     string
	}{
		"directory": {
			expectedConverted: []string{"app.yaml"},
		},
		"recursive": {
			flags:             []string{"--recursive"},
			expectedConverted: []string{"app.yaml", "nested/app.yml"},
		},
		"error in another file": {
			flags:         []string{"-f", filepath.Join(t.TempDir(), "absent.yaml")},
			expectedError: "absent.yaml",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			directory := t.TempDir()
			filenames := []string{"app.yaml", "nested/app.yml", "notes.txt"}
			fixture.RequireNoError(t, os.Mkdir(filepath.Join(directory, "nested"), 0o700))
			for _, filename := range filenames {
				fixture.RequireNoError(t, os.WriteFile(filepath.Join(directory, filename), []byte(legacyDeployment), 0o600))
			}

			result := clitest.NewFactory(nil).Execute(t, convert.NewCommand, append(testCase.flags, "--in-place", "-f", directory)...)

			result.RequireError(t, testCase.expectedError)
			var actualConverted []string
			for _, filename := range filenames {
				content, err := os.ReadFile(filepath.Join(directory, filename))
				fixture.RequireNoError(t, err)
				if strings.Contains(string(content), "berth.sh/gpu: 1") {
					actualConverted = append(actualConverted, filename)
				}
			}
			if diff := cmp.Diff(testCase.expectedConverted, actualConverted); diff != "" {
				t.Errorf("unexpected converted files (-expected +actual):\n%s", diff)
			}
			fixture.RequireNoError(t, fixture.CheckEqual(result.Stdout, ""))
		})
	}
}

func TestConvertSeparatesFiles(t *testing.T) {
	const service = "kind: Service"
	path := filepath.Join(t.TempDir(), "service.yaml")
	fixture.RequireNoError(t, os.WriteFile(path, []byte(service), 0o600))

	result := clitest.NewFactory(nil).Execute(t, convert.NewCommand, "-f", path, path)

	fixture.RequireNoError(t, result.Err, fixture.CheckEqual(result.Stdout, "kind: Service\n---\nkind: Service\n"))
}

func TestConvertDirectoryWithUnrelatedFiles(t *testing.T) {
	directory := t.TempDir()
	crlfDeployment := strings.ReplaceAll(legacyDeployment, "\n", "\r\n")
	contentsByName := map[string]string{
		"app.yaml":      crlfDeployment,
		"settings.json": `{"theme": "dark"}`,
		"template.yaml": "kind: Pod\n{{- with .Values }}\n  nvidia.com/gpu: {{ .gpus }}\n",
	}
	for name, content := range contentsByName {
		fixture.RequireNoError(t, os.WriteFile(filepath.Join(directory, name), []byte(content), 0o600))
	}

	result := clitest.NewFactory(nil).Execute(t, convert.NewCommand, "--in-place", "--fail-on-unconverted", "-f", directory)

	result.RequireError(t, "1 GPU setting could not be converted")
	converted, err := os.ReadFile(filepath.Join(directory, "app.yaml"))
	fixture.RequireNoError(t, err,
		fixture.CheckContains(result.Stderr, "template.yaml:3: nvidia.com/gpu is not carried over", "Skipped 2 files"),
		fixture.CheckContains(string(converted), "kind: Deployment\r\nmetadata: {name: llm}\r\n", "berth.sh/gpu: 1"),
	)
}

func TestFractionsThatFilledCardStillFit(t *testing.T) {
	f := clitest.NewFactory(nil)
	f.Stdin = "kind: Pod\nmetadata: {annotations: {gpu-fraction: '0.5'}}\nspec: {containers: [{name: main}]}\n"
	result := f.Execute(t, convert.NewCommand, "--card-vram=16Gi", "-f", "-")
	fixture.RequireNoError(t, result.Err, fixture.CheckContains(result.Stdout, "berth.sh/vram: 8064Mi"))
}
