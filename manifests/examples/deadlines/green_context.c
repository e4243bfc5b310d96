// Runs on the SMs that Berth granted. It needs CUDA 12.6: cc green_context.c -lcuda
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) do { CUresult code = (call); if (code != CUDA_SUCCESS) { fprintf(stderr, "%s: error %d\n", #call, code); exit(1); } } while (0)

int main(void) {
  const char *mechanism = getenv("BERTH_SM_MECHANISM");
  if (!mechanism || strcmp(mechanism, "GreenContext") != 0) {
    puts("there is no partition, or MPS enforces it: nothing to do");
    return 0;
  }
  unsigned start = atoi(getenv("BERTH_SM_START")), count = atoi(getenv("BERTH_SM_COUNT"));

  // Only the groups of one split are disjoint, so every tenant makes the same one, the finest, and joins its own groups.
  static CUdevResource groups[512];
  unsigned made = sizeof groups / sizeof *groups;
  CUdevice device;
  CUdevResource sms;
  CHECK(cuInit(0));
  CHECK(cuDeviceGet(&device, 0));
  CHECK(cuDeviceGetDevResource(device, &sms, CU_DEV_RESOURCE_TYPE_SM));
  CHECK(cuDevSmResourceSplitByCount(groups, &made, &sms, NULL, CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING, 2));
  unsigned size = groups[0].sm.smCount;
  if (start + count > made * size || start % size || count % size) {
    fprintf(stderr, "%u groups of %u SMs do not make %u from %u\n", made, size, count, start);
    return 1;
  }

  CUdevResourceDesc description;
  CUgreenCtx green;
  CUcontext context;
  CHECK(cuDevResourceGenerateDesc(&description, groups + start / size, count / size));
  CHECK(cuGreenCtxCreate(&green, description, device, CU_GREEN_CTX_DEFAULT_STREAM));
  CHECK(cuGreenCtxGetDevResource(green, &sms, CU_DEV_RESOURCE_TYPE_SM));
  CHECK(cuCtxFromGreenCtx(&context, green));
  CHECK(cuCtxSetCurrent(context));
  // Kernels that this thread launches from here on use only those SMs.
  printf("asked for %u SMs from %u, and got %u\n", count, start, sms.sm.smCount);
  return sms.sm.smCount != count;
}
