package request_test

import (
	"testing"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

// FuzzResizeAnnotation checks that an accepted resize is within the container's limit on each card, and that the whole
// request is valid exactly if the resize is.
func FuzzResizeAnnotation(f *testing.F) {
	for _, value := range []string{"7.1Gi", "2M", "9Gi", "1e9", "0"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		pod := fixture.NewPod("p", "vram=8Gi cards=2", fixture.WithAnnotation(request.GetResizeKey("main"), value))
		budget, err := request.ParseBudget(pod, "main")
		if _, requestErr := request.Parse(pod); (err == nil) != (requestErr == nil) {
			t.Fatalf("ParseBudget() returned %v, but Parse() returned %v", err, requestErr)
		}
		if err == nil && (budget.Override < size.Mi || budget.Override > 4*size.Gi) {
			t.Fatalf("%q is a budget of %d bytes on each card, expected 1Mi to 4Gi", value, budget.Override)
		}
	})
}
