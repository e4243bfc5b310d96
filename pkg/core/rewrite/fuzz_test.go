package rewrite_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/test/fixture"
)

// FuzzApply checks that a pod is either left unchanged or rewritten completely, and that a second rewriting changes nothing.
func FuzzApply(f *testing.F) {
	f.Add("nvidia.com/gpu", uint16(2), "nvidia.com/gpumem", uint16(4000), "", "")
	f.Add("nvidia.com/gpu", uint16(1), "nvidia.com/gpucores", uint16(0), "4Gi", "A100-MIG-1g.10gb")
	f.Add("nvidia.com/mig-1g.10gb", uint16(1), "gpu.intel.com/xe", uint16(0), "", "L4-SHARED")
	namespace := &corev1.Namespace{Name: "lab", Labels: map[string]string{v1alpha1.LabelRewriteRequests: "true"}}
	rewriter := rewrite.NewDefaultPolicy().ForNamespace(namespace)

	f.Fuzz(func(t *testing.T, firstName string, firstAmount uint16, secondName string, secondAmount uint16, defaultVRAM, product string) {
		original := fixture.NewPod("p", "", fixture.UseDefaultScheduler, fixture.WithAnnotation(v1alpha1.AnnotationDefaultVRAM, defaultVRAM))
		original.Spec.NodeSelector = map[string]string{rewrite.LabelProduct: product}
		limits := original.Spec.Containers[0].Resources.Limits
		limits[corev1.ResourceName(firstName)] = *resource.NewQuantity(int64(firstAmount), resource.DecimalSI)
		limits[corev1.ResourceName(secondName)] = *resource.NewQuantity(int64(secondAmount), resource.DecimalSI)

		rewritten := original.DeepCopy()
		rewriter.Apply(rewritten)

		if rewriter.CheckPod(original) != nil || len(rewrite.ListDeviceResources(original)) == 0 {
			if !equality.Semantic.DeepEqual(rewritten, original) {
				t.Fatalf("the pod became %+v, expected no change", rewritten)
			}
			return
		}
		if names := rewrite.ListDeviceResources(rewritten); len(names) > 0 || rewritten.Spec.SchedulerName != v1alpha1.SchedulerName {
			t.Fatalf("the rewritten pod requests %v from %s", names, rewritten.Spec.SchedulerName)
		}
		rewrittenTwice := rewritten.DeepCopy()
		rewriter.Apply(rewrittenTwice)
		if !equality.Semantic.DeepEqual(rewrittenTwice, rewritten) {
			t.Fatalf("a second rewriting changed the pod from %+v to %+v", rewritten, rewrittenTwice)
		}
	})
}
