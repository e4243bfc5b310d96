package budgetedit

import (
	"fmt"
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
)

// FuzzApply checks that an edited file still parses, and then declares the desired budget.
func FuzzApply(f *testing.F) {
	f.Add(fmt.Sprintf(deploymentFormat, "{limits: &limits {berth.sh/vram: '8192Mi'}, requests: *limits}"))
	f.Add(fmt.Sprintf(releaseFormat, eightGi))
	target := newTarget("prod", "llm", Budget{VRAM: 3 * size.Gi, Min: size.Gi})
	loadTree := func(content string) (*manifesttree.Tree, error) {
		return manifesttree.Load([]manifesttree.Input{{Path: "f.yaml", Content: []byte(content), IsExplicit: true}})
	}

	f.Fuzz(func(t *testing.T, content string) {
		tree, err := loadTree(content)
		if err != nil {
			return
		}
		edits, _ := Apply(tree, []Target{target})
		edited, err := tree.Files[0].Format()
		if err != nil || len(edits) == 0 {
			return
		}
		tree, err = loadTree(edited)
		if err != nil {
			t.Fatalf("The output cannot be parsed: %v\n%s", err, edited)
		}
		for _, declared := range listDeclarations(tree) {
			if declared.budget == target.Desired {
				return
			}
		}
		t.Fatalf("The output does not declare %+v:\n%s", target.Desired, edited)
	})
}
