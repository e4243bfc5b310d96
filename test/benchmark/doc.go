// Package benchmark measures Berth through a real API server, with simulated cards. Run it with `make bench`.
//
// A machine's speed drifts, so only runs that alternate within one comparison can be compared with each other.
package benchmark
