// Package trace replays Alibaba's cluster-trace-gpu-v2023 by the method of Weng et al., "Beware of Fragmentation"
// (USENIX ATC 2023). The traces are not part of the project. The environment variable BERTH_TRACES names their
// directory, and without it a test or benchmark that reads them is skipped.
package trace
