package autoscaler

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

func TestProtectionKeepsForeignAnnotations(t *testing.T) {
	testCases := map[string]struct {
		original           map[string]string
		expectedAdded      map[string]string
		expectedForeignKey string
	}{
		"no annotations": {
			expectedAdded: map[string]string{
				AnnotationScaleDownDisabled:   "true",
				AnnotationDoNotDisrupt:        "true",
				v1alpha1.AnnotationProtection: AnnotationScaleDownDisabled + "," + AnnotationDoNotDisrupt,
			},
		},
		"an administrator has protected the node": {
			original:           map[string]string{AnnotationScaleDownDisabled: "true", "other": "value"},
			expectedAdded:      map[string]string{AnnotationDoNotDisrupt: "true", v1alpha1.AnnotationProtection: AnnotationDoNotDisrupt},
			expectedForeignKey: AnnotationScaleDownDisabled,
		},
		"an administrator has set both to false": {
			original: map[string]string{AnnotationScaleDownDisabled: "false", AnnotationDoNotDisrupt: "false"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			expected := map[string]string{}
			maps.Copy(expected, testCase.original)
			maps.Copy(expected, testCase.expectedAdded)

			protected := AddProtection(testCase.original)

			expectAnnotations(t, "after AddProtection", expected, protected)
			expectAnnotations(t, "after a second AddProtection", expected, AddProtection(protected))
			expectAnnotations(t, "after RemoveProtection", testCase.original, RemoveProtection(protected))
			if key := FindForeignProtection(&corev1.Node{Annotations: protected}); key != testCase.expectedForeignKey {
				t.Errorf("FindForeignProtection returned %q, expected %q", key, testCase.expectedForeignKey)
			}
		})
	}
}

func TestRemoveProtectionKeepsOverwrittenValue(t *testing.T) {
	annotations := AddProtection(nil)
	annotations[AnnotationDoNotDisrupt] = "false"

	expectAnnotations(t, "after RemoveProtection", map[string]string{AnnotationDoNotDisrupt: "false"}, RemoveProtection(annotations))
}

func expectAnnotations(t *testing.T, description string, expected, actual map[string]string) {
	t.Helper()
	if diff := cmp.Diff(expected, actual, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("unexpected annotations %s (-expected +actual):\n%s", description, diff)
	}
}
