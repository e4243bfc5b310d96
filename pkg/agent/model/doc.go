// Package model defines the value types that the agent and its managers exchange: pods and containers as the
// container runtime reports them, cards as discovery reads them, and the cluster's settings for each card.
//
// Managers do not import each other, so a type that two of them need belongs here. The package has no state.
package model
