package recommend

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth-sh/berth/pkg/cli/internal/manifestfiles"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/budgetedit"
	"github.com/berth-sh/berth/pkg/view"
)

// editFiles lists the changes that the recommendations make to the files, and with --in-place writes them.
func (o *Options) editFiles(ctx context.Context) error {
	tree, err := o.Files.Load(o.In)
	if err != nil {
		return err
	}
	recommendations, err := o.reader.ReadRecommendations(ctx, o.Query)
	if err != nil {
		return err
	}
	var targets []budgetedit.Target
	for _, recommendation := range recommendations {
		targets = append(targets, newTarget(recommendation))
	}
	edits, notFound := budgetedit.Apply(tree, targets)
	for _, target := range notFound {
		printers.PrintWarningf(o.ErrOut, "%s should have %s, but no file declares it with its current limit",
			formatTarget(target), formatBudget(target.Desired))
	}
	if len(edits) == 0 {
		return printers.PrintEmptyResult(o.ErrOut, "limits to change", o.Scope.Name)
	}

	fileEdits, err := formatEditedFiles(edits)
	if err != nil {
		return err
	}
	if o.InPlace {
		if err := manifestfiles.Overwrite(fileEdits); err != nil {
			return err
		}
	}
	return printEdits(o.Out, edits, o.InPlace)
}

func newTarget(recommendation view.Recommendation) budgetedit.Target {
	set := recommendation.WorkingSet
	current := budgetedit.Budget{VRAM: size.FromQuantity(set.Status.Limit), Min: size.FromQuantity(set.Status.Min)}
	desired := current
	if recommendation.ShouldChangeLimit {
		desired.VRAM = recommendation.RecommendedVRAM
		desired.Min = min(cmp.Or(recommendation.RecommendedMin, current.Min), desired.VRAM)
	}
	return budgetedit.Target{
		Namespace: set.Namespace,
		Kind:      recommendation.Owner.Kind,
		Workload:  recommendation.Owner.Name,
		Container: set.Spec.Container,
		Current:   current,
		Desired:   desired,
	}
}

// formatEditedFiles returns the new text of each file. edits are in the order of their files.
func formatEditedFiles(edits []budgetedit.Edit) ([]manifestfiles.Edit, error) {
	var fileEdits []manifestfiles.Edit
	for _, edit := range slices.CompactFunc(slices.Clone(edits), func(a, b budgetedit.Edit) bool { return a.File == b.File }) {
		text, err := edit.File.Format()
		if err != nil {
			return nil, err
		}
		fileEdits = append(fileEdits, manifestfiles.Edit{File: edit.File, Text: text})
	}
	return fileEdits, nil
}

func printEdits(out io.Writer, edits []budgetedit.Edit, areWritten bool) error {
	var text printers.Text
	for _, edit := range edits {
		note := ""
		if isBurstable(edit.Target.Current) && !isBurstable(edit.Budget) {
			note = ", which ends bursting"
		}
		text.AddLinef("%s:%d: %s: %s to %s%s",
			edit.File.Path, edit.Line, formatTarget(edit.Target), formatBudget(edit.Target.Current), formatBudget(edit.Budget), note)
	}
	if !areWritten {
		text.AddParagraph("No file was changed. Add --in-place to write these limits.")
	}
	return text.Print(out)
}

func isBurstable(budget budgetedit.Budget) bool {
	return budget.Min > 0 && budget.Min < budget.VRAM
}

func formatTarget(target *budgetedit.Target) string {
	return fmt.Sprintf("%s/%s in %s, container %q", strings.ToLower(target.Kind), target.Workload, target.Namespace, target.Container)
}

func formatBudget(budget budgetedit.Budget) string {
	switch {
	case budget.VRAM == 0:
		return "a whole card or instance"
	case budget.Min > 0:
		return fmt.Sprintf("%s with a minimum of %s", budget.VRAM.ExactString(), budget.Min.ExactString())
	default:
		return budget.VRAM.ExactString()
	}
}
