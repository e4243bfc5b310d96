package containeredits

import (
	"slices"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/pkg/core/memorypool"
	"github.com/berth-sh/berth/pkg/core/size"
)

// The variables of frameworks that would otherwise allocate most of a card when they start. A version that does not
// know one of them ignores it. PYTORCH_CUDA_ALLOC_CONF is absent, because PyTorch rejects a key that it does not know,
// and does not preallocate.
const (
	// envJAXFraction is read by every version of JAX. Newer versions also read envJAXFractionAlias, and fail if both
	// have a value.
	envJAXFraction      = "XLA_PYTHON_CLIENT_MEM_FRACTION"
	envJAXFractionAlias = "XLA_CLIENT_MEM_FRACTION"
	envJAXPreallocate   = "XLA_PYTHON_CLIENT_PREALLOCATE"

	envTensorFlowGrowth = "TF_FORCE_GPU_ALLOW_GROWTH"
	// envTensorFlowLimit limits the total in older versions of TensorFlow, and at most each allocation in newer ones.
	// The allocator of JAX reads it too.
	envTensorFlowLimit = "TF_PER_DEVICE_MEMORY_LIMIT_MB"

	envPaddleLimit = "FLAGS_gpu_memory_limit_mb"
)

// PoolSize is the size of a framework's memory pool on each card of a container.
type PoolSize struct {
	Bytes size.Bytes
	// Fraction is Bytes as a fraction of the VRAM that is visible to the container.
	Fraction float64
}

// PoolLimits bound the memory pools of a container. The zero value leaves the frameworks' defaults unchanged.
type PoolLimits struct {
	// Guaranteed fits in the guaranteed budget.
	Guaranteed PoolSize
	// Burst fits in the limit of a burstable container, and equals Guaranteed for any other.
	Burst PoolSize
	// MaxBudget is the most that the container may use on each of its cards, including the context.
	MaxBudget size.Bytes
}

// computePoolSize returns the largest pool that fits on every card. getBudget returns the budget of one grant.
func computePoolSize(preparedGrants []preparedGrant, getBudget func(*preparedGrant) size.Bytes) PoolSize {
	pool := PoolSize{Bytes: size.Max, Fraction: 1}
	for i := range preparedGrants {
		prepared := &preparedGrants[i]
		poolVRAM := memorypool.ComputeSize(getBudget(prepared))
		pool.Bytes = min(pool.Bytes, poolVRAM)
		if prepared.visibleVRAM > 0 {
			pool.Fraction = min(pool.Fraction, float64(poolVRAM)/float64(prepared.visibleVRAM))
		}
	}
	return pool
}

func computePoolLimits(preparedGrants []preparedGrant) PoolLimits {
	maxBudget := size.Max
	for i := range preparedGrants {
		maxBudget = min(maxBudget, computeMaxBudget(&preparedGrants[i]))
	}
	return PoolLimits{
		Guaranteed: computePoolSize(preparedGrants, func(prepared *preparedGrant) size.Bytes {
			return prepared.grant.VRAM
		}),
		Burst:     computePoolSize(preparedGrants, computeMaxBudget),
		MaxBudget: maxBudget,
	}
}

func computeMaxBudget(prepared *preparedGrant) size.Bytes {
	return max(prepared.grant.VRAM, prepared.grant.BurstLimit)
}

// BuildFrameworkEnv returns the variables to add to containerEnv, whose entries have the form NAME=value. It omits each
// variable that the pod or its image sets, even to an empty value, and each that would counteract such a variable.
func (l PoolLimits) BuildFrameworkEnv(containerEnv []string) map[string]string {
	if l == (PoolLimits{}) {
		return nil
	}
	isSet := func(name string) bool {
		return slices.ContainsFunc(containerEnv, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	}
	env := map[string]string{}
	setDefault := func(name, value string) {
		if !isSet(name) {
			env[name] = value
		}
	}

	// JAX's fraction is both its first allocation and its limit. A burstable container gets its whole limit only if the
	// pool is known to grow on demand.
	jaxPool := l.Guaranteed
	if l.Burst != l.Guaranteed && !isSet(envJAXPreallocate) {
		env[envJAXPreallocate] = "false"
		jaxPool = l.Burst
	}
	if !isSet(envJAXFraction) && !isSet(envJAXFractionAlias) {
		env[envJAXFraction] = formatFraction(jaxPool.Fraction)
		// With growth, a limit below the budget would fail a program whose context is smaller than the pool assumes.
		// Without growth, TensorFlow preallocates up to this limit.
		tensorFlowLimit := l.MaxBudget
		if isSet(envTensorFlowGrowth) && !slices.Contains(containerEnv, envTensorFlowGrowth+"=true") {
			tensorFlowLimit = l.Guaranteed.Bytes
		}
		setDefault(envTensorFlowLimit, formatMebibytes(tensorFlowLimit))
	}
	setDefault(envTensorFlowGrowth, "true")
	// Some builds of PaddlePaddle preallocate nearly all of their limit.
	setDefault(envPaddleLimit, formatMebibytes(l.Guaranteed.Bytes))
	return env
}

// formatMebibytes returns at least 1, because the frameworks treat 0 as no limit.
func formatMebibytes(bytes size.Bytes) string {
	return strconv.FormatInt(max(1, int64(bytes/size.Mi)), 10)
}
