package web

import (
	"fmt"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

const (
	// quarterCount is the number of bins above 0%.
	quarterCount = 4
	// unmeasuredBin is the usage bin of a card that reports no usage.
	unmeasuredBin = quarterCount + 1
	// intensityCount is the number of shades for the counts above 0.
	intensityCount = 3
)

// heatMapPosition has the bins of a card's granted and used VRAM. Bin 0 is exactly 0%, and bin N is the Nth quarter.
type heatMapPosition struct {
	grantedBin int
	usedBin    int
}

func locateInHeatMap(card *view.Card) heatMapPosition {
	position := heatMapPosition{grantedBin: computeBin(card.GrantedVRAM, card.TotalVRAM), usedBin: unmeasuredBin}
	if card.UsedVRAM != nil {
		position.usedBin = computeBin(*card.UsedVRAM, card.TotalVRAM)
	}
	return position
}

func computeBin(amount, total size.Bytes) int {
	if amount <= 0 || total <= 0 {
		return 0
	}
	return min(quarterCount, int((amount*quarterCount+total-1)/total))
}

// formatBin returns a bin's range of percentages, which is also its value in a URL.
func formatBin(bin int) string {
	const binWidth = 100 / quarterCount
	switch bin {
	case 0:
		return "0"
	case unmeasuredBin:
		return "unknown"
	default:
		return fmt.Sprintf("%d-%d", (bin-1)*binWidth+1, bin*binWidth)
	}
}

// heatMapSelection is the bins that a URL selects, as formatBin writes them. An empty field selects every bin.
type heatMapSelection struct {
	granted string
	used    string
}

func parseHeatMapSelection(current location) heatMapSelection {
	return heatMapSelection{granted: current.Get(grantedParameter), used: current.Get(usedParameter)}
}

func (s heatMapSelection) contains(position heatMapPosition) bool {
	return (s.granted == "" || s.granted == formatBin(position.grantedBin)) && (s.used == "" || s.used == formatBin(position.usedBin))
}

// heatMap counts cards by how much of their VRAM is granted and how much is used. Its size does not depend on the fleet's.
type heatMap struct {
	ColumnLabels []string
	// Rows has the highest usage first.
	Rows []heatMapRow
}

type heatMapRow struct {
	Label string
	Cells []heatMapCell
}

type heatMapCell struct {
	CardCount   int
	Description string
	// Intensity is from 1 to intensityCount, or 0 without cards.
	Intensity int
	// IsWasteful is set if the usage is at least two bins below the grants.
	IsWasteful   bool
	IsUnmeasured bool
	IsSelected   bool
	// URL selects the cell or, if it is selected, clears the selection.
	URL string
}

func newHeatMap(cardCounts map[heatMapPosition]int, current location) heatMap {
	maxCount := 0
	usedBins := []int{4, 3, 2, 1, 0}
	hasUnmeasuredCards := false
	for position, count := range cardCounts {
		maxCount = max(maxCount, count)
		hasUnmeasuredCards = hasUnmeasuredCards || position.usedBin == unmeasuredBin
	}
	if hasUnmeasuredCards {
		usedBins = append(usedBins, unmeasuredBin)
	}

	var result heatMap
	for grantedBin := range quarterCount + 1 {
		result.ColumnLabels = append(result.ColumnLabels, formatBin(grantedBin))
	}
	for _, usedBin := range usedBins {
		row := heatMapRow{Label: formatBin(usedBin)}
		for grantedBin := range quarterCount + 1 {
			position := heatMapPosition{grantedBin: grantedBin, usedBin: usedBin}
			row.Cells = append(row.Cells, newHeatMapCell(position, cardCounts[position], maxCount, current))
		}
		result.Rows = append(result.Rows, row)
	}
	return result
}

func newHeatMapCell(position heatMapPosition, cardCount, maxCount int, current location) heatMapCell {
	cellSelection := heatMapSelection{granted: formatBin(position.grantedBin), used: formatBin(position.usedBin)}
	cell := heatMapCell{
		CardCount:    cardCount,
		Description:  fmt.Sprintf("%s%% granted and %s%% used", cellSelection.granted, cellSelection.used),
		IsWasteful:   position.grantedBin-position.usedBin >= 2,
		IsUnmeasured: position.usedBin == unmeasuredBin,
		IsSelected:   parseHeatMapSelection(current) == cellSelection,
	}
	if cell.IsUnmeasured {
		cell.Description = cellSelection.granted + "% granted and unknown usage"
	}
	if cardCount > 0 {
		cell.Intensity = (cardCount*intensityCount + maxCount - 1) / maxCount
	}
	if cell.IsSelected {
		cellSelection = heatMapSelection{}
	}
	cell.URL = current.With(grantedParameter, cellSelection.granted).With(usedParameter, cellSelection.used).String()
	return cell
}
