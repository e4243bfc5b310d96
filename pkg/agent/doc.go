// Package agent is the part of Berth that runs on each GPU node. It answers the container runtime from local state
// alone, so that no container start waits for the API server.
//
// Like the kubelet, Agent is a router: it receives the runtime's events and periodic triggers, and passes them to
// managers. Each manager is a package with its own state and lock. Managers do not import each other. They exchange the
// types of package model, through small interfaces that each of them declares and that New connects.
//
//	cardlifecycle   owns each card's life cycle and settings; it runs discovery and recovery
//	recovery        drains and resets faulty cards
//	admission       validates grants, and records the node's tenants
//	accesspolicy    decides whether a pod needs a grant to use NVIDIA cards
//	containerstore  mirrors the runtime's containers, and stops containers
//	containeredits  computes the devices and environment of a container
//	budget          applies resizes, and lends unused VRAM to burstable containers
//	memorylimit     sets and removes hard VRAM limits
//	librarycap      provides HAMi-core to containers on cards without a hard limit
//	miginstances    creates and destroys MIG instances
//	smpartition     creates and removes MPS partitions
//	usage           samples VRAM and engine usage
//	watchdog        enforces budgets by measurement, behind every limit
//	throttle        samples clocks and power
//	clocklock       locks clocks for deadline-bound pods
//
// Package nri connects an Agent to the container runtime, and package cardsync connects it to the API server.
//
// # Lock order
//
// Only budget holds a lock during driver calls: one for each card, which orders the changes of that card's caps, and
// precedes all other locks. Of those, a goroutine that holds one may acquire only locks of a later level:
//
//  1. The lock of the state file, and the locks of miginstances, throttle and watchdog.
//  2. The lock of cardlifecycle.
//  3. All other locks, including that of admission. No other lock of the agent is acquired while one of these is held.
package agent
