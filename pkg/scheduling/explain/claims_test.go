package explain_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/berth-sh/berth/pkg/scheduling/explain"
)

func TestClassifyVolumeClaim(t *testing.T) {
	delayedClass := &storagev1.StorageClass{VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
	immediateClass := &storagev1.StorageClass{VolumeBindingMode: new(storagev1.VolumeBindingImmediate)}
	testCases := map[string]struct {
		claim    corev1.PersistentVolumeClaim
		class    *storagev1.StorageClass
		expected explain.ClaimState
	}{
		"bound": {
			claim: corev1.PersistentVolumeClaim{
				Annotations: map[string]string{volume.AnnBindCompleted: "yes"},
				Spec:        corev1.PersistentVolumeClaimSpec{VolumeName: "volume"},
			},
			class:    immediateClass,
			expected: explain.ClaimUsable,
		},
		"unbound with delayed binding": {
			class:    delayedClass,
			expected: explain.ClaimUsable,
		},
		"unbound with immediate binding": {
			class:    immediateClass,
			expected: explain.ClaimUnbound,
		},
		"unbound without a class": {
			expected: explain.ClaimUnbound,
		},
		"node selected": {
			claim:    corev1.PersistentVolumeClaim{Annotations: map[string]string{volume.AnnSelectedNode: nodeName}},
			class:    delayedClass,
			expected: explain.ClaimProvisioning,
		},
		"being deleted": {
			claim:    corev1.PersistentVolumeClaim{DeletionTimestamp: new(metav1.Now())},
			class:    delayedClass,
			expected: explain.ClaimTerminating,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := explain.ClassifyVolumeClaim(&testCase.claim, testCase.class); actual != testCase.expected {
				t.Errorf("ClassifyVolumeClaim() = %d, expected %d", actual, testCase.expected)
			}
		})
	}
}
