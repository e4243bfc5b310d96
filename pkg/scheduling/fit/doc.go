// Package fit decides whether a pod fits one node, and on which cards.
//
// FindPlan searches the node's cards for a grant for each of the pod's card requests. CardCheck holds the rules that
// one card request must pass on one card, and DiagnoseNode reports the rule that fails on each card. NodeFilters
// covers the node itself: selectors, taints, CPU and memory.
//
// A plan has one grant for each card request. A phase is a group of card requests whose containers run at the same
// time: all app containers, or one init container. A footprint is the capacity that a pod's grants take from one card.
//
// The package reads immutable node snapshots. It uses no client, clock or global state.
package fit
