package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"
)

// initialGCPercent multiplies Go's minimum heap of 4 MiB, so that the first collection starts at about 1 GiB.
const initialGCPercent = 25_600

// DelayFirstGarbageCollection lets the heap grow before it is first collected, unless GOGC is set. A command keeps most of
// what it reads until it exits, so earlier collections would free little. The default applies again after the first
// collection or after maxDelay, so that `ui` and --watch do not accumulate 1 GiB of garbage on a small cluster.
func DelayFirstGarbageCollection(maxDelay time.Duration) {
	if os.Getenv("GOGC") != "" {
		return
	}
	oldPercent := debug.SetGCPercent(initialGCPercent)
	restorePercent := sync.OnceFunc(func() { debug.SetGCPercent(oldPercent) })
	time.AfterFunc(maxDelay, restorePercent)
	// The object is unreachable, so the first collection runs its cleanup.
	runtime.AddCleanup(new([]byte), func(restore func()) { restore() }, restorePercent)
}
