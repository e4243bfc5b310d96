package cardsync

import (
	"slices"
	"sync"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// deletionLog records the final state of deleted GPUCards. Reconciles are coalesced, so without it a change made just
// before a deletion would be lost. The zero value is ready to use, and is safe for concurrent use.
type deletionLog struct {
	mu sync.Mutex
	// finalStates maps a node name and a card name to the card's final state, or to nil while the card exists.
	finalStates map[string]map[string]*v1alpha1.GPUCard
}

// recordEvent processes a watch event. oldCard is nil for a creation, and newCard is nil for a deletion.
func (l *deletionLog) recordEvent(oldCard, newCard *v1alpha1.GPUCard) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if newCard == nil {
		l.getOrCreateNodeLocked(oldCard.Spec.NodeName)[oldCard.Name] = oldCard
		return
	}
	l.getOrCreateNodeLocked(newCard.Spec.NodeName)[newCard.Name] = nil
}

func (l *deletionLog) getOrCreateNodeLocked(nodeName string) map[string]*v1alpha1.GPUCard {
	if l.finalStates == nil {
		l.finalStates = map[string]map[string]*v1alpha1.GPUCard{}
	}
	if l.finalStates[nodeName] == nil {
		l.finalStates[nodeName] = map[string]*v1alpha1.GPUCard{}
	}
	return l.finalStates[nodeName]
}

// takeDeleted removes and returns the deleted cards of a node. If the log and cachedCardNames disagree about which
// cards exist, one of them lags. isInSync is then false, and the pending watch event triggers another reconcile.
func (l *deletionLog) takeDeleted(nodeName string, cachedCardNames []string) (deleted []*v1alpha1.GPUCard, isInSync bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	finalStates := l.finalStates[nodeName]
	for cardName, finalState := range finalStates {
		exists := finalState == nil
		if exists != slices.Contains(cachedCardNames, cardName) {
			return nil, false
		}
	}
	for cardName, finalState := range finalStates {
		if finalState != nil {
			deleted = append(deleted, finalState)
			delete(finalStates, cardName)
		}
	}
	return deleted, true
}
