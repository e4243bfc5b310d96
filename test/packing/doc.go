// Package packing benchmarks how much GPU capacity Berth's offline engine allocates, compared with other placement
// policies on the same arrivals. Every reported metric is a percentage, and lower is better.
package packing
