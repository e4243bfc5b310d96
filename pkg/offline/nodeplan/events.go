package nodeplan

// The reasons of the events that report a Result on a pending pod or Workload.
const (
	EventNodeRequested     = "NodeRequested"
	EventNodePoolAtMaximum = "NodePoolAtMaximum"
	EventNodePoolBackoff   = "NodePoolBackoff"
	EventNoNodePoolFits    = "NoNodePoolFits"
)
