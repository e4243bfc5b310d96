// Usage: tenant MIB idle|busy
// Allocates MIB mebibytes of VRAM, or as much of that as it can, and writes a JSON report to /dev/shm/report.
#include <unistd.h>

#define main enter_partition
#include "../../../manifests/examples/deadlines/green_context.c"
#undef main

enum { MAX_SM_COUNT = 1024 };

__global__ void record_sm_id(char *visited) {
  unsigned sm;
  asm("mov.u32 %0, %%smid;" : "=r"(sm));
  visited[sm] = 1;
  for (long long start = clock64(); clock64() - start < 200000;) {}
}

int main(int, char **argv) {
  char *visited, host_visited[MAX_SM_COUNT];
  if (enter_partition() || cudaMalloc(&visited, MAX_SM_COUNT) || cudaMemset(visited, 0, MAX_SM_COUNT)) return 1;
  record_sm_id<<<4096, 1024>>>(visited);
  size_t free, total, allocated = 0, requested = atol(argv[1]);
  if (cudaMemcpy(host_visited, visited, MAX_SM_COUNT, cudaMemcpyDeviceToHost) || cudaMemGetInfo(&free, &total)) return 2;
  for (size_t step = 1024; step >= 2; step /= 2) {
    for (void *block; allocated + step <= requested && cudaMalloc(&block, step << 20) == cudaSuccess;) allocated += step;
  }

  FILE *report = fopen("/dev/shm/report", "w");
  fprintf(report, "{\"total\": %zu, \"allocated\": %zu, \"sms\": [", total, allocated << 20);
  for (int sm = 0, count = 0; sm < MAX_SM_COUNT; sm++) {
    if (host_visited[sm]) fprintf(report, count++ ? ", %d" : "%d", sm);
  }
  fputs("]}\n", report);
  fclose(report);
  while (strcmp(argv[2], "busy") == 0) {
    record_sm_id<<<4096, 1024>>>(visited);
    if (cudaDeviceSynchronize()) return 3;
  }
  pause();
}
