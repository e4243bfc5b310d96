package nvidia

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device"
)

var (
	// partitionIDPattern matches the ID of a partition, which is the UUID of the GPU and a name.
	partitionIDPattern = regexp.MustCompile(`GPU-[0-9a-f-]+/[A-Za-z0-9+/=]+`)
	// partitionRowPattern captures the name and the used SMs in a row of lspart. The columns are GPU, partition, free
	// chunks, used chunks, free SMs and used SMs. The row of a partition has dashes in the free columns.
	partitionRowPattern = regexp.MustCompile(`(?m)^GPU-\S+\s+(\S{2,})\s+-\s+\d+\s+-\s+(\d+)\s`)

	_ device.SMPartitioner = (*card)(nil)
	_ device.SMPartitioner = (*tegraCard)(nil)
)

// partitionRecord associates an MPS partition with the SM range that it was created for. The records are stored in the
// state directory of the daemon, so that they survive a restart of the agent.
type partitionRecord struct {
	v1alpha1.SMRange
	ID string `json:"id"`
}

// listedPartition is a partition that the daemon reports.
type listedPartition struct {
	id      string
	smCount int32
}

// SyncSMPartitions implements device.SMPartitioner.
func (c *card) SyncSMPartitions(ctx context.Context, desired []v1alpha1.SMRange) (map[v1alpha1.SMRange]device.Access, error) {
	return syncSMPartitions(ctx, c.session.inspector, c.address, c.driver.tegra.ReadPowerMode().Name, desired)
}

// SyncSMPartitions implements device.SMPartitioner.
func (c *tegraCard) SyncSMPartitions(ctx context.Context, desired []v1alpha1.SMRange) (map[v1alpha1.SMRange]device.Access, error) {
	return syncSMPartitions(ctx, c.inspector, c.Address(), c.ReadPowerMode().Name, desired)
}

// syncSMPartitions implements device.SMPartitioner for the GPU at address. It starts the GPU's MPS daemon for the first
// partition, and stops the daemon when no partition is desired.
func syncSMPartitions(
	ctx context.Context, inspector *cudaInspector, address, powerMode string, desired []v1alpha1.SMRange,
) (map[v1alpha1.SMRange]device.Access, error) {
	daemon := newMPSDaemon(inspector.opts, inspector.driverRoot, address)
	if len(desired) == 0 {
		return nil, daemon.stop()
	}
	daemon.gpu = inspector.getGPUInfo(ctx, address, powerMode)
	existing, err := daemon.listPartitions(ctx)
	if err != nil {
		// The daemon is not running.
		if err := daemon.start(ctx); err != nil {
			return nil, err
		}
	}

	oldRecords := daemon.loadRecords()
	keptRecords, removeErr := daemon.removeUndesiredPartitions(ctx, existing, oldRecords, desired)
	records, addErr := daemon.addMissingPartitions(ctx, keptRecords, desired)
	var saveErr error
	if !slices.Equal(records, oldRecords) {
		saveErr = daemon.saveRecords(records)
	}

	accessByRange := map[v1alpha1.SMRange]device.Access{}
	for _, record := range records {
		accessByRange[record.SMRange] = daemon.newPartitionAccess(record.ID)
	}
	return accessByRange, errors.Join(removeErr, addErr, saveErr)
}

// removeUndesiredPartitions removes each existing partition that has no record of a desired range, and returns the
// records of the others.
func (d *mpsDaemon) removeUndesiredPartitions(
	ctx context.Context, existing []listedPartition, records []partitionRecord, desired []v1alpha1.SMRange,
) ([]partitionRecord, error) {
	var kept []partitionRecord
	var errs []error
	for _, partition := range existing {
		index := slices.IndexFunc(records, func(record partitionRecord) bool {
			return record.ID == partition.id && slices.Contains(desired, record.SMRange)
		})
		if index >= 0 {
			kept = append(kept, records[index])
		} else {
			errs = append(errs, d.removePartition(ctx, partition.id))
		}
	}
	return kept, errors.Join(errs...)
}

// addMissingPartitions creates a partition for each desired range that has no record, and returns all records.
func (d *mpsDaemon) addMissingPartitions(
	ctx context.Context, records []partitionRecord, desired []v1alpha1.SMRange,
) ([]partitionRecord, error) {
	var errs []error
	for _, smRange := range desired {
		if slices.ContainsFunc(records, func(record partitionRecord) bool { return record.SMRange == smRange }) {
			continue
		}
		id, err := d.addPartition(ctx, smRange.Count, maxSMsPerChunk(d.gpu))
		if err != nil {
			errs = append(errs, err)
			continue
		}
		records = append(records, partitionRecord{SMRange: smRange, ID: id})
	}
	return records, errors.Join(errs...)
}

// addPartition creates a partition of smCount SMs and returns its ID. MPS takes the size in chunks, and only the result
// shows whether smsPerChunk is correct. If the partition has half the requested size, addPartition retries once.
func (d *mpsDaemon) addPartition(ctx context.Context, smCount, smsPerChunk int32) (string, error) {
	response, err := d.sendRequest(ctx, fmt.Sprintf("sm_partition add %s %d", d.gpu.UUID, smCount/smsPerChunk))
	if err != nil {
		return "", fmt.Errorf("MPS created no partition of %d SMs: %w", smCount, err)
	}
	id := partitionIDPattern.FindString(response)
	if id == "" {
		return "", fmt.Errorf("MPS created no partition of %d SMs: %.200q", smCount, strings.TrimSpace(response))
	}
	actualSMCount, readErr := d.readPartitionSize(ctx, id)
	if actualSMCount == smCount {
		return id, nil
	}

	err = errors.Join(readErr, d.removePartition(ctx, id))
	isFirstAttempt := smsPerChunk == maxSMsPerChunk(d.gpu)
	hasHalfSize := actualSMCount*2 == smCount
	if err == nil && isFirstAttempt && hasHalfSize {
		return d.addPartition(ctx, smCount, smsPerChunk/2)
	}
	return "", errors.Join(err, fmt.Errorf("MPS created a partition of %d SMs, not %d", actualSMCount, smCount))
}

// readPartitionSize returns the SM count of a partition, or 0 if the daemon does not list it.
func (d *mpsDaemon) readPartitionSize(ctx context.Context, id string) (int32, error) {
	partitions, err := d.listPartitions(ctx)
	if err != nil {
		return 0, err
	}
	for _, partition := range partitions {
		if partition.id == id {
			return partition.smCount, nil
		}
	}
	return 0, nil
}

func (d *mpsDaemon) listPartitions(ctx context.Context) ([]listedPartition, error) {
	response, err := d.sendRequest(ctx, "lspart")
	if err != nil {
		return nil, err
	}
	var partitions []listedPartition
	for _, row := range partitionRowPattern.FindAllStringSubmatch(response, -1) {
		smCount, _ := strconv.ParseInt(row[2], 10, 32)
		partitions = append(partitions, listedPartition{id: d.gpu.UUID + "/" + row[1], smCount: int32(smCount)})
	}
	return partitions, nil
}

func (d *mpsDaemon) removePartition(ctx context.Context, id string) error {
	gpuUUID, name, _ := strings.Cut(id, "/")
	response, err := d.sendRequest(ctx, fmt.Sprintf("sm_partition rm %s %s", gpuUUID, name))
	if err != nil {
		return err
	}
	// The command also exits with status 0 if the partition has a client and was kept.
	remainingSMCount, err := d.readPartitionSize(ctx, id)
	if remainingSMCount > 0 {
		return fmt.Errorf("MPS did not remove partition %s: %.200q", name, strings.TrimSpace(response))
	}
	return err
}

func (d *mpsDaemon) newPartitionAccess(id string) device.Access {
	mounts := map[string]string{d.pipeDir(): filepath.Join("/", d.driverRoot, d.pipeDir())}
	// A container that runs as root could otherwise stop the server of its co-located pods, or change their partitions.
	privilegedSocket := filepath.Join(d.pipeDir(), mpsPrivilegedSocket)
	if fileExists(d.toAgentPath(privilegedSocket)) {
		mounts[privilegedSocket] = os.DevNull
	}
	return device.Access{
		Env: map[string]string{
			"CUDA_MPS_PIPE_DIRECTORY": d.pipeDir(),
			"CUDA_MPS_SM_PARTITION":   id,
		},
		Mounts: mounts,
	}
}

func (d *mpsDaemon) recordsPath() string {
	return d.toAgentPath(filepath.Join(d.stateDir, "partitions.json"))
}

// loadRecords returns the records that saveRecords stored, or nil if there are none.
func (d *mpsDaemon) loadRecords() []partitionRecord {
	content, err := os.ReadFile(d.recordsPath())
	if err != nil {
		return nil
	}
	var records []partitionRecord
	// The file is replaced atomically, so its content is valid.
	_ = json.Unmarshal(content, &records)
	return records
}

func (d *mpsDaemon) saveRecords(records []partitionRecord) error {
	content, err := json.Marshal(records)
	if err != nil {
		return fmt.Errorf("encoding the MPS partitions: %w", err)
	}
	path := d.recordsPath()
	if err := renameio.WriteFile(path, content, 0o600, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return fmt.Errorf("saving the MPS partitions: %w", err)
	}
	return nil
}
