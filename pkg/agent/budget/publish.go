package budget

import (
	"slices"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/budgetfile"
)

// The rate limit of status updates in which only a cap or a message differs. Both can change with every sample.
const (
	capUpdateInterval = 5 * time.Second
	capUpdateBurst    = 20
)

// publish passes the limits in force to the other managers, the budget files and the card's status.
func (s *cardSync) publish() {
	var budgets []v1alpha1.AppliedBudget
	for _, e := range s.card.entries {
		isApplied := e.limit.Budget > 0 && (e.running == nil || e.running.isCapKnown)
		if !isApplied {
			continue
		}
		fileEntry := budgetfile.Card{Name: s.card.name, Budget: e.limit.Budget, Cap: e.limit.Cap}
		if e.running != nil {
			s.opts.Containers.SetLimit(e.running.ID, s.card.name, e.limit)
			fileEntry.Reclaim = e.running.reclaim
		}
		s.writeFile(e.key, e.revision, fileEntry)
		if e.revision > 0 || e.grant.IsBurstable() {
			budgets = append(budgets, e.buildAppliedBudget())
		}
	}

	oldBudgets := s.ListBudgets(s.card.name)
	if slices.EqualFunc(oldBudgets, budgets, areEqual) {
		return
	}
	if slices.EqualFunc(oldBudgets, budgets, haveSameBudget) && !s.card.capUpdateLimiter.AllowN(s.now, 1) {
		return
	}
	s.mu.Lock()
	s.published[s.card.name] = budgets
	s.mu.Unlock()
	s.opts.OnChange()
}

// writeFile updates a budget file. A failure only deprives the container of the file, and so is only logged.
func (m *Manager) writeFile(key budgetfile.Key, revision int64, fileEntry budgetfile.Card) {
	if err := m.opts.Files.SetCard(key, revision, fileEntry); err != nil {
		m.opts.Logger.Error(err, "Failed to update a budget file", "podUID", key.PodUID, "card", fileEntry.Name)
	}
}

func (e *entry) buildAppliedBudget() v1alpha1.AppliedBudget {
	budget := v1alpha1.AppliedBudget{
		PodUID:    e.key.PodUID,
		Container: e.key.Container,
		Revision:  e.storedRevision,
		VRAM:      e.limit.Budget.Quantity(),
		Message:   e.message,
	}
	if e.grant.IsBurstable() {
		budget.Cap = new(e.limit.Cap.Quantity())
	}
	return budget
}

// haveSameBudget reports whether a and b differ at most in their cap and in the text of their message.
func haveSameBudget(a, b v1alpha1.AppliedBudget) bool {
	return a.PodUID == b.PodUID && a.Container == b.Container && a.Revision == b.Revision && a.VRAM.Equal(b.VRAM) &&
		(a.Message == "") == (b.Message == "")
}

func areEqual(a, b v1alpha1.AppliedBudget) bool {
	hasSameCap := a.Cap == b.Cap || (a.Cap != nil && b.Cap != nil && a.Cap.Equal(*b.Cap))
	return haveSameBudget(a, b) && hasSameCap && a.Message == b.Message
}
