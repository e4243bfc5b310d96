package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/view"
)

// The default and the range of --load.
const (
	defaultLoad = 0.85
	minLoad     = 0.01
	maxLoad     = 10.0
)

// ComparisonOptions are the flags that make plan simulate a mix of pods, and compare MIG catalogs.
type ComparisonOptions struct {
	// Enabled is set if any of the other fields was set by a flag.
	Enabled bool
	// Mix has entries of the form BUDGET[=WEIGHT].
	Mix []string
	// Catalogs has one comma-separated list of profiles for each catalog.
	Catalogs []string
	Load     float64
}

func (o *ComparisonOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&o.Mix, "mix", nil,
		"Budgets and their weights, such as 8Gi=5,38Gi=2. "+
			"A profile name means that profile's memory. Defaults to the manifests' budgets.")
	cmd.Flags().StringArrayVar(&o.Catalogs, "catalog", nil,
		"MIG profiles to allow, such as 4g.40gb,1g.10gb. "+
			"Repeat the flag to compare catalogs. The current catalog is always shown.")
	cmd.Flags().Float64Var(&o.Load, "load", defaultLoad, "The fraction of the cards' memory that the mix requests at a time.")
}

func (o *ComparisonOptions) complete(cmd *cobra.Command) {
	o.Enabled = slices.ContainsFunc([]string{"mix", "catalog", "load"}, cmd.Flags().Changed)
}

func (o *ComparisonOptions) validate() error {
	// The condition is false for NaN.
	if o.Load >= minLoad && o.Load <= maxLoad {
		return nil
	}
	return fmt.Errorf("--load %v must be between %v and %v, where 1 requests all of the cards' memory", o.Load, minLoad, maxLoad)
}

// scoreCatalogs simulates the current catalog and each of Catalogs in parallel, and returns the scores in that order.
func (o *ComparisonOptions) scoreCatalogs(
	simulation *simulate.CatalogSimulation, mix []simulate.Demand,
) ([]simulate.CatalogScore, error) {
	// The empty catalog stands for the current one.
	catalogs := append([]string{""}, o.Catalogs...)
	scores := make([]simulate.CatalogScore, len(catalogs))
	var group errgroup.Group
	for index, catalog := range catalogs {
		profiles := strings.Fields(strings.ReplaceAll(catalog, ",", " "))
		group.Go(func() (err error) {
			scores[index], err = simulation.Run(mix, o.Load, profiles)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("simulating a catalog: %w", err)
	}
	return scores, nil
}

// scoreMix simulates the mix on the MIG cards, and unless catalogs are compared, on the shared cards. It also returns the
// simulations that it has run.
func (o *ComparisonOptions) scoreMix(
	objects simulate.Objects, workloads []simulate.Workload,
) (scores []simulate.CatalogScore, simulations []*simulate.CatalogSimulation, err error) {
	migCards := simulate.NewCatalogSimulation(objects, simulate.CardModeMIG)
	sharedCards := simulate.NewCatalogSimulation(objects, simulate.CardModeShared)
	if migCards.CardCount == 0 && len(o.Catalogs) > 0 {
		return nil, nil, errors.New("--catalog needs cards in MIG mode; in a fleet file, write one such as {model: h100-80gb, mig: true}")
	}
	if migCards.CardCount+sharedCards.CardCount == 0 {
		return nil, nil, errors.New("there is no card to simulate the mix on")
	}
	var mix []simulate.Demand
	if len(o.Mix) > 0 {
		mix, err = parseMix(o.Mix, migCards)
	} else {
		mix, err = deriveMix(workloads, migCards)
	}
	if err != nil {
		return nil, nil, err
	}

	if migCards.CardCount > 0 {
		if scores, err = o.scoreCatalogs(migCards, mix); err != nil {
			return nil, nil, err
		}
		simulations = append(simulations, migCards)
	}
	if sharedCards.CardCount > 0 && len(o.Catalogs) == 0 {
		score, err := sharedCards.Run(mix, o.Load, nil)
		if err != nil {
			return nil, nil, fmt.Errorf("simulating the shared cards: %w", err)
		}
		scores = append(scores, score)
		simulations = append(simulations, sharedCards)
	}
	return scores, simulations, nil
}

func (o *Options) printComparison(objects simulate.Objects, workloads []simulate.Workload) error {
	scores, simulations, err := o.Comparison.scoreMix(objects, workloads)
	if err != nil {
		return err
	}
	if err := printers.SortItems(&o.PrintFlags, scores); err != nil {
		return err
	}
	if o.PrintFlags.IsStructured() {
		var reports []CatalogReport
		var catalogNames []string
		for _, score := range scores {
			reports = append(reports, CatalogReport{TypeMeta: view.NewReportMeta("CatalogReport"), CatalogScore: score})
			name := cmp.Or(strings.Join(score.Catalog, ","), "current")
			if score.Mode == simulate.CardModeShared {
				name = "shared"
			}
			catalogNames = append(catalogNames, "catalog/"+name)
		}
		return o.PrintFlags.PrintStructured(o.Out, reports, catalogNames)
	}
	if err := o.PrintFlags.PrintTable(o.Out, newScoreTable(scores)); err != nil {
		return err
	}
	var footer printers.Text
	footer.AddBlankLine()
	var cardCounts, strandedMeanings []string
	for _, simulation := range simulations {
		cards := display.FormatCount(simulation.CardCount, "card") + " in MIG mode"
		strandedMeaning := "STRANDED is the average number of slices per card."
		if simulation.Mode == simulate.CardModeShared {
			cards = display.FormatCount(simulation.CardCount, "shared card")
			strandedMeaning = "A shared card strands the free VRAM that fits no budget of the mix."
		}
		cardCounts = append(cardCounts, fmt.Sprintf("%d of %s", simulation.SimulatedCardCount, cards))
		strandedMeanings = append(strandedMeanings, strandedMeaning)
	}
	footer.AddLinef("Simulated on %s, initially empty, at a load of %v. A rejected pod is not retried.",
		strings.Join(cardCounts, ", and separately on "), o.Comparison.Load)
	footer.AddLinef("ROUNDED UP is granted memory that was not requested. %s", strings.Join(strandedMeanings, " "))
	return o.PrintFlags.PrintFooter(o.Out, &footer)
}

func newScoreTable(scores []simulate.CatalogScore) *printers.Table {
	table := printers.NewTable(
		printers.Column{Name: "CATALOG"},
		printers.Column{Name: "PODS REJECTED"},
		printers.Column{Name: "VRAM REJECTED"},
		printers.Column{Name: "ROUNDED UP", DropOrder: 3},
		printers.Column{Name: "STRANDED MEMORY", DropOrder: 2},
		printers.Column{Name: "STRANDED COMPUTE", DropOrder: 1},
	)
	for _, score := range scores {
		catalog := "(current)"
		if len(score.Catalog) > 0 {
			catalog = strings.Join(score.Catalog, ",")
		}
		strandedMemory := fmt.Sprintf("%.2f", score.StrandedMemory)
		strandedCompute := fmt.Sprintf("%.2f", score.StrandedCompute)
		if score.Mode == simulate.CardModeShared {
			catalog = "(shared)"
			strandedMemory = score.StrandedVRAM.CeilMi().String()
			strandedCompute = printers.None
		}
		table.AddRow(
			catalog,
			formatPercent(score.RejectedPods),
			formatPercent(score.RejectedVRAM),
			formatPercent(score.RoundedUp),
			strandedMemory,
			strandedCompute,
		)
	}
	return table
}

func formatPercent(fraction float64) string {
	return fmt.Sprintf("%.1f%%", 100*fraction)
}
