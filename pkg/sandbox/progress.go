package sandbox

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const progressReportPeriod = 5 * time.Second

func (s *Sandbox) reportProgress(step string) {
	if s.opts.ReportProgress != nil {
		s.opts.ReportProgress(step)
	}
}

// startProgressReports reports doneCount and totalCount through format in every progressReportPeriod, until stop is called.
func (s *Sandbox) startProgressReports(ctx context.Context, format string, doneCount *atomic.Int64, totalCount int) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(progressReportPeriod):
				s.reportProgress(fmt.Sprintf(format, doneCount.Load(), totalCount))
			}
		}
	})
	return func() {
		cancel()
		reporter.Wait()
	}
}
