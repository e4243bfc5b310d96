// Package procscan reads /proc to find the processes that have a device open, and the containers that they run in.
package procscan

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/kernelfile"
)

// Listing every file descriptor on a node is too expensive to do for each usage sample.
const (
	// incrementalScanPeriod is the interval between scans of the processes that are new or whose descriptor count has
	// changed.
	incrementalScanPeriod = 4 * time.Second
	// fullScanPeriod is the interval between scans of all processes. Before Linux 6.2, /proc does not report
	// descriptor counts, so only a full scan finds a descriptor that a known process has opened.
	fullScanPeriod = time.Minute
)

// deletedSuffix follows the target of a descriptor whose file has been deleted.
const deletedSuffix = " (deleted)"

// containerIDLength is the number of hexadecimal digits in a container ID.
const containerIDLength = 64

// DescribeProcess returns the command and container of pid. Both are empty if the process has exited.
func DescribeProcess(hostRoot string, pid int) device.Process {
	dir := filepath.Join(hostRoot, "proc", strconv.Itoa(pid))
	command, _ := kernelfile.Read(dir + "/comm")
	// Every runtime and cgroup driver includes the container ID in the cgroup path. With nested containers, the first
	// match is the outer container.
	cgroups, _ := kernelfile.Read(dir + "/cgroup")
	return device.Process{
		PID:         pid,
		Command:     strings.ToValidUTF8(strings.TrimSpace(command), "?"),
		ContainerID: findContainerID(cgroups),
	}
}

// findContainerID returns the first container ID in text, or "". A regular expression would cost more than reading
// the file.
func findContainerID(text string) string {
	digitCount := 0
	for index := range len(text) {
		character := text[index]
		isHexDigit := (character >= '0' && character <= '9') || (character >= 'a' && character <= 'f')
		if !isHexDigit {
			digitCount = 0
			continue
		}
		digitCount++
		if digitCount == containerIDLength {
			return text[index+1-containerIDLength : index+1]
		}
	}
	return ""
}

// OpenFile is an open file descriptor of a process.
type OpenFile struct {
	device.Process
	// Target is the path of the file in the mount namespace of the process.
	Target string
	// FDInfoPath is the path of the descriptor's fdinfo file.
	FDInfoPath string
}

// IsStillOpen reports whether the descriptor still refers to Target. Since the scan, the process may have closed the
// descriptor and reused its number.
func (f OpenFile) IsStillOpen() bool {
	fdInfoDir, descriptor := filepath.Split(f.FDInfoPath)
	target, err := os.Readlink(filepath.Join(fdInfoDir, "../fd", descriptor))
	return err == nil && strings.TrimSuffix(target, deletedSuffix) == f.Target
}

// Scanner finds the open files whose path contains a given substring. A Scanner is safe for concurrent use.
type Scanner struct {
	hostRoot        string
	targetSubstring string
	clock           clock.PassiveClock

	mu               sync.Mutex
	lastScanTime     time.Time
	lastFullScanTime time.Time
	processesByPID   map[int]scannedProcess
	files            []OpenFile
}

// scannedProcess is the cached result for one process.
type scannedProcess struct {
	descriptorCount int64
	files           []OpenFile
}

// NewScanner returns a Scanner for the node whose file system is mounted at hostRoot.
func NewScanner(hostRoot, targetSubstring string, clock clock.PassiveClock) *Scanner {
	return &Scanner{hostRoot: hostRoot, targetSubstring: targetSubstring, clock: clock}
}

// ListCached returns the open files, and scans only when the cache has expired. The result may lack a file that was
// opened recently, and may include one that has been closed. The caller must not modify it.
func (s *Scanner) ListCached() ([]OpenFile, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock.Now()
	isFullScanDue := now.Sub(s.lastFullScanTime) >= fullScanPeriod
	if !isFullScanDue && now.Sub(s.lastScanTime) < incrementalScanPeriod {
		return s.files, nil
	}
	return s.scanLocked(now, isFullScanDue)
}

// ScanAll scans every process and returns the open files. The caller must not modify the result.
func (s *Scanner) ScanAll() ([]OpenFile, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.scanLocked(s.clock.Now(), true)
}

func (s *Scanner) scanLocked(now time.Time, isFullScan bool) ([]OpenFile, error) {
	procDir, err := os.Open(filepath.Join(s.hostRoot, "proc"))
	if err != nil {
		return nil, fmt.Errorf("opening procfs: %w", err)
	}
	defer procDir.Close() //nolint:errcheck // The directory is only read.
	names, err := procDir.Readdirnames(-1)
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}

	procFD := int(procDir.Fd())
	ownPID := os.Getpid()
	processesByPID := make(map[int]scannedProcess, len(names))
	var files []OpenFile
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		// The agent opens cards only to query them, so it is not a user of any.
		if err != nil || pid == ownPID {
			continue
		}
		var fdDirInfo unix.Stat_t
		if err := unix.Fstatat(procFD, name+"/fd", &fdDirInfo, 0); err != nil {
			// The process has exited.
			continue
		}
		// Since Linux 6.2, the size of the fd directory is the number of open descriptors.
		descriptorCount := fdDirInfo.Size
		scanned, isCached := s.processesByPID[pid]
		if isFullScan || !isCached || scanned.descriptorCount != descriptorCount {
			scanned = scannedProcess{descriptorCount: descriptorCount, files: s.listOpenFiles(pid, filepath.Join(procDir.Name(), name))}
		}
		processesByPID[pid] = scanned
		files = append(files, scanned.files...)
	}

	s.processesByPID = processesByPID
	s.files = files
	s.lastScanTime = now
	if isFullScan {
		s.lastFullScanTime = now
	}
	return files, nil
}

// listOpenFiles returns the matching files of one process. Errors are ignored, because the process may exit or close a
// descriptor at any time.
func (s *Scanner) listOpenFiles(pid int, processDir string) []OpenFile {
	// Most processes have no matching file, and are not described.
	describeProcess := sync.OnceValue(func() device.Process { return DescribeProcess(s.hostRoot, pid) })
	fdDir, err := os.Open(processDir + "/fd")
	if err != nil {
		return nil
	}
	defer fdDir.Close() //nolint:errcheck // The directory is only read.
	descriptors, _ := fdDir.Readdirnames(-1)
	slices.Sort(descriptors)

	dirFD := int(fdDir.Fd())
	var buffer [unix.PathMax]byte
	var files []OpenFile
	for _, descriptor := range descriptors {
		length, err := unix.Readlinkat(dirFD, descriptor, buffer[:])
		if err != nil || !bytes.Contains(buffer[:length], []byte(s.targetSubstring)) {
			continue
		}
		files = append(files, OpenFile{
			Process:    describeProcess(),
			Target:     strings.TrimSuffix(string(buffer[:length]), deletedSuffix),
			FDInfoPath: processDir + "/fdinfo/" + descriptor,
		})
	}
	return files
}
