package explain

// These are the reasons of the scheduler plugin's statuses. The framework counts nodes by reason, so they contain no
// values. Released versions of kubectl berth search the scheduler's message for them, so the text must not change.
const (
	// ReasonNoCardInCluster is reported by PreFilter.
	ReasonNoCardInCluster = "no card can take this pod"
	// ReasonNoCardOnNode is reported by Filter.
	ReasonNoCardOnNode = "node(s) had no card that can take this pod"
)
