package grant_test

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/test/fixture"
)

// The admission policies match the text of a grant, so they depend on the order of these fields.
func TestEncodeOrdersResizeFields(t *testing.T) {
	record := grant.Record{
		PodUID:   "uid",
		Revision: 2,
		Priority: -5,
		Grants:   []grant.Grant{{Container: "main", Card: "a", VRAM: 20, BurstLimit: 30, ShrinkTarget: 10}},
	}

	actual, err := record.Encode()

	const expected = `{"podUID":"uid","revision":2,` +
		`"grants":[{"container":"main","card":"a","vram":20,"burstLimit":30,"shrinkTarget":10}],"priority":-5}`
	fixture.RequireNoError(t, err, fixture.CheckEqual(actual, expected))
}

func TestParseRecordRejectsInvalidResizeFields(t *testing.T) {
	cases := map[string]struct {
		fields        string
		expectedError string
	}{
		"negative revision":        {fields: `"revision":-1,"grants":[{"vram":2}]`, expectedError: "revision -1"},
		"burst limit below vram":   {fields: `"grants":[{"vram":2,"burstLimit":1}]`, expectedError: "burstLimit 1"},
		"shrink target above vram": {fields: `"grants":[{"vram":2,"shrinkTarget":3}]`, expectedError: "shrinkTarget 3"},
		"negative shrink target":   {fields: `"grants":[{"vram":2,"shrinkTarget":-1}]`, expectedError: "shrinkTarget -1"},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			_, err := grant.ParseRecord("uid", map[string]string{v1alpha1.AnnotationGrant: `{"podUID":"uid",` + tc.fields + "}"})

			fixture.RequireNoError(t, fixture.CheckErrorContains(err, tc.expectedError))
		})
	}
}
