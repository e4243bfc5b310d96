package cards

import (
	"maps"
	"sync"

	"github.com/go-logr/logr"

	"github.com/berth-sh/berth/pkg/worker/capacity"
)

// problemLog logs why no Job can start on the cards, which the GPUWorker's status does not say. The zero value is ready
// to use, and it is safe for concurrent use.
type problemLog struct {
	mu sync.Mutex
	// problemsByCard is nil before the first call to logChanges.
	problemsByCard map[string]string
}

// logChanges logs each card that is new or whose Problem has changed, and the absence of any card.
func (l *problemLog) logChanges(logger logr.Logger, cards []capacity.Card) {
	l.mu.Lock()
	defer l.mu.Unlock()
	problemsByCard := map[string]string{}
	for _, card := range cards {
		problemsByCard[card.Name] = card.Problem
	}
	if l.problemsByCard != nil && maps.Equal(problemsByCard, l.problemsByCard) {
		return
	}
	if len(cards) == 0 {
		logger.Error(nil, "Found no supported card; check that the GPU's driver is loaded")
	}
	for _, card := range cards {
		if oldProblem, isKnown := l.problemsByCard[card.Name]; isKnown && oldProblem == card.Problem {
			continue
		}
		if card.Problem == "" {
			logger.Info("The card is ready", "card", card.Name)
		} else {
			logger.Info("No Job can start on the card", "card", card.Name, "cause", card.Problem)
		}
	}
	l.problemsByCard = problemsByCard
}
