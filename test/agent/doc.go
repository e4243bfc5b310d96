// Package agent tests the agent together with its real drivers and NRI plugin, on a fake node. The tests need neither
// root nor a cluster.
package agent
