"""Runs on the SMs that Berth granted. It needs CUDA 12.6, PyTorch and NVIDIA's cuda-bindings."""

import os

import torch
from cuda.bindings import driver as cu

SMS = cu.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
IGNORE_SM_COSCHEDULING = 1


def check(result):
    code, *values = result
    if code != cu.CUresult.CUDA_SUCCESS:
        raise SystemExit(f"CUDA: {code.name}")
    return values[0] if len(values) == 1 else values


def stream_on(start, count):
    # Only the groups of one split are disjoint, so every tenant makes the same one, the finest, and joins its own groups.
    device = check(cu.cuDeviceGet(0))
    sms = check(cu.cuDeviceGetDevResource(device, SMS))
    groups, made, _ = check(cu.cuDevSmResourceSplitByCount(sms.sm.smCount // 2, sms, IGNORE_SM_COSCHEDULING, 2))
    size = groups[0].sm.smCount
    if start + count > made * size or start % size or count % size:
        raise SystemExit(f"{made} groups of {size} SMs do not make {count} from {start}")
    mine = groups[start // size : (start + count) // size]
    description = check(cu.cuDevResourceGenerateDesc(mine, len(mine)))
    green = check(cu.cuGreenCtxCreate(description, device, cu.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM))
    if (got := check(cu.cuGreenCtxGetDevResource(green, SMS)).sm.smCount) != count:
        raise SystemExit(f"asked for {count} SMs and got {got}")
    return torch.cuda.ExternalStream(int(check(cu.cuGreenCtxStreamCreate(green, cu.CUstream_flags.CU_STREAM_NON_BLOCKING, 0))))


stream = torch.cuda.current_stream()
# Under MPS the driver restricts the process to its partition, and there is nothing to do.
if os.environ.get("BERTH_SM_MECHANISM") == "GreenContext":
    stream = stream_on(int(os.environ["BERTH_SM_START"]), int(os.environ["BERTH_SM_COUNT"]))

with torch.cuda.stream(stream):
    frame = torch.randn(1024, 1024, device="cuda")
    print((frame @ frame).sum().item())
