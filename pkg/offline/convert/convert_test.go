package convert_test

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/convert"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
	"github.com/berth-sh/berth/test/fixture"
)

var (
	// hamiManifest has the comments, blank lines and styles that a conversion must preserve.
	//
	//go:embed testdata/hami.yaml
	hamiManifest string
	//go:embed testdata/hami.converted.yaml
	convertedManifest string
)

// fakeCluster is a convert.ClusterInfo with fixed results.
type fakeCluster struct {
	budget   size.Bytes
	minimum  size.Bytes
	cardVRAM size.Bytes
	isShared bool
	nodes    []corev1.Node
	listErr  error
}

func (f fakeCluster) LookupBudget(convert.ContainerRef) (size.Bytes, string) {
	return f.budget, "a test"
}

func (f fakeCluster) SlotMinimum() size.Bytes {
	return f.minimum
}

func (f fakeCluster) CardCapacity() size.Bytes {
	return f.cardVRAM
}

func (f fakeCluster) LookupSharingOverride(convert.ContainerRef) (isShared, isGiven bool) {
	return f.isShared, f.isShared
}

func (f fakeCluster) ListNodes() ([]corev1.Node, error) {
	return f.nodes, f.listErr
}

// formatPod returns a pod manifest with annotations on line 3, and the limits of the container "main" on line 8.
func formatPod(annotations, limits string) string {
	const format = `apiVersion: v1
kind: Pod
metadata: {name: p, annotations: {%s}}
spec:
  containers:
  - name: main
    resources:
      limits: {%s}
  - name: other
`
	return fmt.Sprintf(format, annotations, limits)
}

// rewriteFile converts a tree of one file.
func rewriteFile(path string, content []byte, cluster fakeCluster) (convert.Result, error) {
	tree, err := manifesttree.Load([]manifesttree.Input{{Path: path, Content: content, IsExplicit: true}})
	if err != nil {
		return convert.Result{}, err
	}
	results, err := convert.RewriteTree(tree, cluster)
	return results[0], err
}

func mustRewrite(t *testing.T, text string) convert.Result {
	t.Helper()
	result, err := rewriteFile("f.yaml", []byte(text), fakeCluster{})
	fixture.RequireNoError(t, err)
	return result
}

func TestRewriteFilePreservesFormattingInEveryEncoding(t *testing.T) {
	crlfManifest := strings.ReplaceAll(hamiManifest, "\n", "\r\n")
	utf16Manifest, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlfManifest)
	fixture.RequireNoError(t, err)
	testCases := map[string]string{
		"LF":                hamiManifest,
		"CRLF":              crlfManifest,
		"CR":                strings.ReplaceAll(hamiManifest, "\n", "\r"),
		"byte order mark":   "\ufeff" + hamiManifest,
		"UTF-16":            utf16Manifest,
		"no final newline":  strings.TrimSpace(hamiManifest),
		"already converted": convertedManifest,
	}
	for name, input := range testCases {
		t.Run(name, func(t *testing.T) {
			result := mustRewrite(t, input)
			if diff := cmp.Diff(convertedManifest, result.Text); diff != "" {
				t.Errorf("Unexpected text (-expected +actual):\n%s", diff)
			}
			fixture.RequireNoError(t, fixture.CheckValue("Changed", result.Changed, input != convertedManifest))
		})
	}
}

func TestSyntaxErrorHasLineInFile(t *testing.T) {
	// The replaced text is on line 21 of testdata/hami.yaml.
	indentedWithTab := strings.Replace(hamiManifest, "              cpu", "\tcpu", 1)
	_, err := rewriteFile("f.yaml", []byte(indentedWithTab), fakeCluster{})
	fixture.RequireNoError(t, fixture.CheckContains(fmt.Sprint(err), "f.yaml:21:"))
}

func TestRewriteFileHandlesDocumentStructures(t *testing.T) {
	gpuPod := formatPod("", "nvidia.com/gpu: 1")
	testCases := map[string]struct {
		input           string
		expectedPhrases []string
	}{
		"KServe predictor": {
			input: "kind: InferenceService\nmetadata: {name: m}\nspec:\n" +
				"  predictor:\n    model:\n      resources: {limits: {nvidia.com/gpu: 1}}\n",
			expectedPhrases: []string{"  predictor:\n    schedulerName: berth\n", "berth.sh/gpu: 1", "    annotations:\n"},
		},
		"JSON escape sequences": {
			input: `{"kind": "Pod", "metadata": {"name": "\ud83d\ude80\/"}, ` +
				`"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]}}`,
			expectedPhrases: []string{`"\ud83d\ude80\/"`, `"berth.sh/gpu": 1`},
		},
		"folded scalar with an indented line": {
			input:           gpuPod + "    args:\n    - >-\n      serve \\\n        --port 8000\n",
			expectedPhrases: []string{"serve \\\n        --port 8000\n"},
		},
		"comment on an alias": {
			input:           "a: &a {b: c}\nd: *a # the same\n" + gpuPod,
			expectedPhrases: []string{"# the same"},
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			fixture.RequireNoError(t, fixture.CheckContains(mustRewrite(t, tc.input).Text, tc.expectedPhrases...))
		})
	}
}

func TestJSONListRemainsJSON(t *testing.T) {
	podJSON, err := yaml.YAMLToJSON([]byte(formatPod("", "nvidia.com/gpu: 1")))
	fixture.RequireNoError(t, err)
	actual := mustRewrite(t, `{"kind": "List", "items": [`+string(podJSON)+`]}`).Text
	fixture.RequireNoError(t,
		fixture.CheckValue("whether the result is valid JSON", json.Valid([]byte(actual)), true),
		fixture.CheckContains(actual, `"berth.sh/gpu": 1`, `"schedulerName": "berth"`),
	)
}

func TestMergedContainerIsConvertedWithItsAnchor(t *testing.T) {
	actual := mustRewrite(t, `kind: Pod
metadata: {name: p}
spec:
  containers:
  - &first {name: a, resources: {limits: {nvidia.com/gpumem: 1024}}}
  - {<<: *first, name: b}
`).Text
	fixture.RequireNoError(t, fixture.CheckValue("the number of limits", strings.Count(actual, "berth.sh/vram: 1Gi"), 1),
		fixture.CheckContains(actual, "- {<<: *first, name: b}"))
}

func TestResourceQuotaIsReportedAndUnchanged(t *testing.T) {
	result := mustRewrite(t, "kind: ResourceQuota\nspec:\n  hard:\n    requests.nvidia.com/gpu: 4\n")
	fixture.RequireNoError(t,
		fixture.CheckValue("Changed", result.Changed, false),
		fixture.CheckContains(result.Unconverted[0].Error(), "f.yaml:4: requests.nvidia.com/gpu is not carried over"),
	)
}

func FuzzFile(f *testing.F) {
	f.Add([]byte(hamiManifest))
	f.Add([]byte(formatPod(`gpu-fraction: "0.5", gas-same-gpu: a`, "")))
	f.Add([]byte(formatPod("", "gpu.intel.com/xe: 1, nvidia.com/mig-1g.10gb: 0")))
	f.Add([]byte("a: &a [*a]"))
	f.Add([]byte("{}{}"))
	f.Fuzz(func(t *testing.T, content []byte) {
		cluster := fakeCluster{budget: size.Gi, cardVRAM: 8 * size.Gi}
		result, err := rewriteFile("f", content, cluster)
		if err != nil || !result.Changed {
			return
		}
		_, err = rewriteFile("f", []byte(result.Text), cluster)
		if err != nil && !strings.Contains(err.Error(), "more than one way") {
			t.Fatalf("The output cannot be parsed: %v\n%s", err, result.Text)
		}
	})
}
