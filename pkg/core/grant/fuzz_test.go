package grant_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

// FuzzParseRecord checks that every record that parses survives a round trip, can be validated without a panic, and
// never increases the free VRAM of a card.
func FuzzParseRecord(f *testing.F) {
	f.Add(`{"podUID":"p","grants":[{"container":"a","card":"n-0-0000-03-00-0","vram":8589934592,` +
		`"sms":{"start":4,"count":4}}]}`)
	f.Add(`{"podUID":"p","grants":[{"container":"a","role":"Init","card":"n-0-0000-19-00-0","vram":1,` +
		`"mig":{"profile":"3g.40gb","start":4,"size":4}}]}`)
	cards := fixture.NewCards(f, "arc-b580, {model: h100-80gb, mig: true}")

	f.Fuzz(func(t *testing.T, annotation string) {
		record, err := grant.ParseRecord("p", map[string]string{v1alpha1.AnnotationGrant: annotation})
		if err != nil {
			return
		}
		pod := fixture.BindPod(t, fixture.NewPod("p", ""), "n-0", record)
		reparsed, err := grant.ParseRecord(pod.UID, pod.Annotations)
		fixture.RequireNoError(t, err)
		if diff := cmp.Diff(record.Grants, reparsed.Grants); diff != "" {
			t.Fatalf("the grants changed in a round trip (-expected +actual):\n%s", diff)
		}

		cluster := state.NewFromObjects(nil, cards, nil)
		_ = cluster.Node("n-0").ValidateGrants(record.Grants)
		cluster.SetPod(pod)
		for _, card := range cluster.Node("n-0").Cards {
			if card.FreeVRAM() > card.Capacity() {
				t.Fatalf("card %s has %d free bytes, expected at most %d", card.Name, card.FreeVRAM(), card.Capacity())
			}
		}
	})
}
