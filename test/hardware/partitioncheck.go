package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device"
)

// maxPartitionSlowdown separates disjoint partitions from overlapping ones, in which a busy neighbor doubles the
// duration of a kernel. Disjoint partitions still share the card's power limit.
const maxPartitionSlowdown = 1.4

func checkSMPartitions(ctx context.Context, card *cardUnderTest) (string, error) {
	layout := card.hardware.SMs
	if layout.Count == 0 {
		return "", newSkipError("the card's SMs cannot be partitioned")
	}
	vramByPID, err := card.readUsage(ctx)
	if err != nil {
		return "", err
	}
	if len(vramByPID) > 0 {
		return "", newSkipError("%d other processes use the card, and would disturb the timing", len(vramByPID))
	}
	detail, err := checkGreenContexts(ctx, card)
	if err != nil || layout.Mechanism != v1alpha1.SMMechanismMPS {
		return detail, err
	}
	mpsDetail, err := checkMPSPartition(ctx, card)
	return detail + "; " + mpsDetail, err
}

func checkGreenContexts(ctx context.Context, card *cardUnderTest) (string, error) {
	started, err := card.startTenant(ctx, nil)
	if err != nil {
		return "", err
	}
	defer started.kill()
	if _, err := started.open(); err != nil {
		return "", err
	}
	reply, err := started.send(tenantRequest{Operation: operationTimePartitions})
	if err != nil {
		return "", err
	}
	return evaluatePartitionTimes(reply.Partitions)
}

// evaluatePartitionTimes returns an error unless a partition is confined, and is independent of its neighbor.
func evaluatePartitionTimes(times partitionTimes) (string, error) {
	detail := fmt.Sprintf("in Green Contexts of %d and %d SMs, a kernel takes %s alone and %s beside a busy neighbor, "+
		"against %s on the whole card", times.SMCounts[0], times.SMCounts[1],
		times.Alone.Round(time.Microsecond), times.Concurrent.Round(time.Microsecond), times.WholeCard.Round(time.Microsecond))
	switch {
	case float64(times.Alone) < maxPartitionSlowdown*float64(times.WholeCard):
		return "", fmt.Errorf("a partition is not confined to half of the card: %s", detail)
	case float64(times.Concurrent) > maxPartitionSlowdown*float64(times.Alone):
		return "", fmt.Errorf("the partitions are not independent: %s", detail)
	default:
		return detail, nil
	}
}

// checkMPSPartition starts the MPS daemon with the smallest partition, checks what a client sees, and stops the daemon.
func checkMPSPartition(ctx context.Context, card *cardUnderTest) (detail string, err error) {
	partitioner, ok := card.Device.(device.SMPartitioner)
	if !ok {
		return "", errors.New("the card reports MPS partitions, but its driver cannot create them")
	}
	layout := card.hardware.SMs
	smRange := v1alpha1.SMRange{Count: max(layout.Minimum, layout.Alignment)}
	accessByRange, err := partitioner.SyncSMPartitions(ctx, []v1alpha1.SMRange{smRange})
	defer func() {
		_, stopErr := partitioner.SyncSMPartitions(context.WithoutCancel(ctx), nil)
		err = errors.Join(err, stopErr)
	}()
	if err != nil {
		return "", fmt.Errorf("creating an MPS partition: %w", err)
	}

	started, err := card.startTenant(ctx, resolveMountedPaths(accessByRange[smRange]))
	if err != nil {
		return "", err
	}
	defer started.kill()
	reply, err := started.open()
	if err != nil {
		return "", fmt.Errorf("connecting to the MPS partition: %w", err)
	}
	if reply.SMCount == 0 || reply.SMCount > smRange.Count {
		return "", fmt.Errorf("a client of an MPS partition of %d SMs sees %d SMs", smRange.Count, reply.SMCount)
	}
	return fmt.Sprintf("a client of an MPS partition sees %d of %d SMs", reply.SMCount, layout.Count), nil
}

// resolveMountedPaths returns the environment of access for a process that has no container, and so no mounts.
func resolveMountedPaths(access device.Access) map[string]string {
	env := map[string]string{}
	for name, value := range access.Env {
		env[name] = value
		for containerPath, nodePath := range access.Mounts {
			if relativePath, isMounted := strings.CutPrefix(value, containerPath); isMounted {
				env[name] = filepath.Join(nodePath, relativePath)
			}
		}
	}
	return env
}
