// Package state tracks which pod is allocated what on every card. A Cluster is built only from API objects: GPUCards,
// GPUPolicies, Nodes and the grants on bound pods. The scheduler, the controller, the agent and the CLI therefore
// compute the same state, and a restart loses none of it.
//
// # Concurrency
//
// A Cluster has no lock, and its owner must serialize all calls. A read lock is not enough for every method that looks
// like a query, because these methods write:
//
//   - Node, Nodes, Generations, ReadNodeChanges and SnapshotInventory rebuild the snapshots of the changed nodes.
//   - ApplyQuota and AdjustRequest temporarily subtract the pod's own reservation from its namespace's usage.
//   - ClassifyCardsBy may assign every card to a new class.
//   - TakeQuotaChanges clears the set that it returns.
//
// The other queries (Has*, Is*, List*, Find*, Resolve*, Allocation, CardClasses, ApplyLastKnownNeed and the counts)
// only read.
//
// NodeSnapshot, CardSnapshot, Card, CardClass, PodAllocation and Inventory are immutable and have no lazily computed
// fields, so any goroutine may read them without a lock. Their With* and Without* methods return copies.
package state
