package request_test

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

// FuzzParse checks that a pod with two arbitrary limits and one arbitrary annotation is either rejected with a
// ValidationError, or parsed to a request that accounts for its limits.
func FuzzParse(f *testing.F) {
	f.Add("berth.sh/vram", int64(8<<30), "berth.sh/cards", int64(2), "berth.sh/card-selector", "a in (b)")
	f.Add("berth.sh/mig-1g.10gb", int64(7), "berth.sh/watts", int64(9), "berth.sh/same-card", "true")
	f.Add("berth.sh/gpu", int64(64), "breth.sh/sm", int64(-1), "required-plugins.noderesource.dev", "[a]")

	f.Fuzz(func(t *testing.T, firstName string, firstValue int64, secondName string, secondValue int64,
		annotationKey, annotationValue string,
	) {
		pod := fixture.NewPod("p", "", fixture.WithAnnotation(annotationKey, annotationValue))
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{
			corev1.ResourceName(firstName):  *resource.NewQuantity(firstValue, resource.BinarySI),
			corev1.ResourceName(secondName): *resource.NewQuantity(secondValue, resource.DecimalSI),
		}

		podRequest, err := request.Parse(pod)
		if err != nil {
			if _, isValidationErr := errors.AsType[*request.ValidationError](err); !isValidationErr {
				t.Fatalf("error %q is not a ValidationError", err)
			}
			return
		}
		if podRequest == nil {
			if strings.HasPrefix(secondName, "berth.sh/") && secondValue != 0 {
				t.Fatalf("limit %s=%d was ignored", secondName, secondValue)
			}
			return
		}

		if count := podRequest.CardRequestCount(); count > request.MaxCardRequests {
			t.Fatalf("the pod has %d card requests, expected at most %d", count, request.MaxCardRequests)
		}
		for _, cardRequest := range podRequest.ListCardRequests() {
			isBudgetTooSmall := cardRequest.Kind == request.KindSharedVRAM && cardRequest.VRAM < size.Mi
			if isBudgetTooSmall || cardRequest.Watts < 0 || cardRequest.SMCount < 0 {
				t.Fatalf("card request %+v is out of range", cardRequest)
			}
		}
	})
}
