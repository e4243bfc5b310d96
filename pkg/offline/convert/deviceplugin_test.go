package convert_test

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/test/fixture"
)

const productLabel = "nvidia.com/gpu.product"

func newNode(pool, product string) corev1.Node {
	return corev1.Node{Labels: map[string]string{"pool": pool, productLabel: product}}
}

func formatProductSelector(product string) string {
	return fmt.Sprintf("nodeSelector: {%s: %s}", productLabel, product)
}

func formatProductAffinity(products string) string {
	term := fmt.Sprintf("{matchExpressions: [{key: %s, operator: In, values: [%s]}]}", productLabel, products)
	return fmt.Sprintf("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [%s]}}}", term)
}

func TestDevicePluginGPUDependsOnNodes(t *testing.T) {
	smallMIGNode := newNode("small", "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb")
	largeMIGNode := newNode("large", "NVIDIA-H100-80GB-HBM3-MIG-3g.40gb")
	wholeCardNode := newNode("whole", "NVIDIA-L4")
	timeSlicedNode := newNode("shared", "NVIDIA-L4-SHARED")
	testCases := map[string]struct {
		constraints string
		cluster     fakeCluster
		// expected is part of the error, or else of the converted text.
		expected string
	}{
		"product selector": {
			constraints: formatProductSelector("H100-MIG-1g.10gb"),
			expected:    "{berth.sh/mig-1g.10gb: 2}",
		},
		"media extension": {
			constraints: formatProductSelector("H100-MIG-1g.10gb.me"),
			expected:    "{berth.sh/mig-1g.10gb.me: 2}",
		},
		"product selector when nodes cannot be listed": {
			constraints: formatProductSelector("H100-MIG-1g.10gb"),
			cluster:     fakeCluster{listErr: errors.New("forbidden")},
			expected:    "{berth.sh/mig-1g.10gb: 2}",
		},
		"MIG configuration selector": {
			constraints: "nodeSelector: {nvidia.com/mig.config: all-2g.20gb}",
			expected:    "{berth.sh/mig-2g.20gb: 2}",
		},
		"MIG disabled": {
			constraints: "nodeSelector: {nvidia.com/mig.config: all-disabled}",
			expected:    "{berth.sh/gpu: 2}",
		},
		"affinity to one profile": {
			constraints: formatProductAffinity("H100-MIG-1g.10gb, A100-MIG-1g.10gb"),
			expected:    "{berth.sh/mig-1g.10gb: 2}",
		},
		"affinity to two profiles": {
			constraints: formatProductAffinity("H100-MIG-1g.10gb, A100-MIG-1g.5gb"),
			expected:    "(1g.10gb, 1g.5gb)",
		},
		"time-sliced instances": {
			constraints: formatProductSelector("H100-MIG-1g.10gb-SHARED"),
			expected:    "gives no size",
		},
		"compute instance": {
			constraints: formatProductSelector("H100-MIG-1c.3g.40gb"),
			expected:    "part of an instance",
		},
		"all GPU nodes have one profile": {
			cluster:  fakeCluster{nodes: []corev1.Node{smallMIGNode, smallMIGNode, {}}},
			expected: "{berth.sh/mig-1g.10gb: 2}",
		},
		"selected node has MIG instances": {
			constraints: "nodeSelector: {pool: large}",
			cluster:     fakeCluster{nodes: []corev1.Node{smallMIGNode, largeMIGNode, timeSlicedNode}},
			expected:    "{berth.sh/mig-3g.40gb: 2}",
		},
		"selected node has whole cards": {
			constraints: "nodeSelector: {pool: whole}",
			cluster:     fakeCluster{nodes: []corev1.Node{smallMIGNode, wholeCardNode, timeSlicedNode}},
			expected:    "{berth.sh/gpu: 2}",
		},
		"nodes differ": {
			cluster:  fakeCluster{nodes: []corev1.Node{smallMIGNode, wholeCardNode}},
			expected: "(whole cards, 1g.10gb); add a nodeSelector",
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			input := formatPod("", "nvidia.com/gpu: 2") + "  " + tc.constraints + "\n"
			result, err := rewriteFile("f.yaml", []byte(input), tc.cluster)
			actual := result.Text
			if err != nil {
				actual = err.Error()
			}
			fixture.RequireNoError(t, fixture.CheckContains(actual, tc.expected))
		})
	}
}

func TestRewriteFileAppliesDefaultVRAM(t *testing.T) {
	testCases := map[string]struct {
		expectedLimit string
		expectedError string
	}{
		"4Gi":  {expectedLimit: "berth.sh/vram: 4Gi"},
		`""`:   {expectedLimit: "berth.sh/gpu: 1"},
		"4e9":  {expectedError: "is not a size"},
		"4096": {expectedError: "is not a size"},
	}
	for value, testCase := range testCases {
		t.Run(value, func(t *testing.T) {
			manifest := formatPod("berth.sh/default-vram: "+value, "nvidia.com/gpu: 1")

			result, err := rewriteFile("f.yaml", []byte(manifest), fakeCluster{})

			if testCase.expectedError != "" {
				fixture.RequireNoError(t, fixture.CheckErrorContains(err, testCase.expectedError))
				return
			}
			fixture.RequireNoError(t, err, fixture.CheckContains(result.Text, testCase.expectedLimit))
		})
	}
}
