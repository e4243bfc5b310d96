package cardpatch

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/test/fixture"
)

// The options have no clients, so a request to the API server would panic.
func TestClientDryRunChangesOnlyTheLocalCard(t *testing.T) {
	var options Options
	var output strings.Builder
	cmd := &cobra.Command{}
	options.AddFlags(cmd)
	fixture.RequireNoError(t, cmd.ParseFlags([]string{"--dry-run=client"}))
	options.Complete(nil, &output, []string{"gpucard/a"})
	card := &v1alpha1.GPUCard{Name: "a", Spec: v1alpha1.GPUCardSpec{NodeName: "node"}}

	fixture.RequireNoError(t, options.Validate(), options.SetUnschedulable(t.Context(), card, true), options.SetUnschedulable(t.Context(), card, true))

	fixture.RequireNoError(t,
		fixture.CheckEqual(card.Spec, v1alpha1.GPUCardSpec{NodeName: "node", Unschedulable: true}),
		fixture.CheckContains(output.String(), "gpucard.berth.sh/a cordoned (dry run)\n", "gpucard.berth.sh/a already cordoned"),
	)
}
