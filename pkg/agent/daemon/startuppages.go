package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"golang.org/x/sys/unix"
)

// addressRange is the half-open range of one memory mapping.
type addressRange struct {
	start uintptr
	end   uintptr
}

// releaseStartupPages unmaps the clean pages of the agent's executable. Initializing client-go touches the code and the
// type data of every Kubernetes API group, most of which the agent never uses again. The pages stay in the page cache,
// so one that is needed again costs no disk read, and the rest are the first that the kernel reclaims.
//
// A failure only leaves more memory resident, so it is logged and the result is always nil.
func releaseStartupPages(ctx context.Context) error {
	if err := unmapCleanExecutablePages(); err != nil {
		logr.FromContextOrDiscard(ctx).V(2).Info("Failed to release the pages that were used at startup", "err", err)
	}
	return nil
}

func unmapCleanExecutablePages() error {
	executablePath, err := os.Executable()
	if err != nil {
		return fmt.Errorf("finding the executable: %w", err)
	}
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return fmt.Errorf("listing the memory mappings: %w", err)
	}
	var errs []error
	for _, mapping := range listCleanMappings(string(smaps), executablePath) {
		// MADV_COLD takes the pages out of the container's working set. It applies only to pages that are still mapped.
		for _, advice := range []uintptr{unix.MADV_COLD, unix.MADV_DONTNEED} {
			_, _, errno := unix.Syscall(unix.SYS_MADVISE, mapping.start, mapping.end-mapping.start, advice)
			if errno != 0 {
				errs = append(errs, fmt.Errorf("madvise %d: %w", advice, errno))
			}
		}
	}
	return errors.Join(errs...)
}

// listCleanMappings returns the read-only mappings of the file at path that equal the file's content. smaps is the
// content of /proc/self/smaps. A mapping with anonymous pages is omitted: the dynamic loader has written relocations to
// it, which MADV_DONTNEED would discard.
func listCleanMappings(smaps, path string) []addressRange {
	var mappings []addressRange
	var current addressRange
	isCandidate := false
	for line := range strings.Lines(smaps) {
		fields := strings.Fields(line)
		switch {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			// The line is the header of a mapping.
			_, err := fmt.Sscanf(fields[0], "%x-%x", &current.start, &current.end)
			isCandidate = err == nil && !strings.Contains(fields[1], "w") && strings.HasSuffix(line, " "+path+"\n")
		case isCandidate && fields[0] == "Anonymous:" && fields[1] == "0":
			mappings = append(mappings, current)
		}
	}
	return mappings
}
