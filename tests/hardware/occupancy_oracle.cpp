// Command-line front end to NVIDIA's host-only calculator, cuda_occupancy.h.
// Needs no GPU, driver or CUDA library.
//
//   g++ -O2 -std=c++17 -I "$CUDA_HOME/include" occupancy_oracle.cpp -o occupancy_oracle
//
// stdin:  cc,threads,registers,static_shared,dynamic_shared,carveout,barriers
//         cc is 8.6 or 86; sizes are bytes; carveout is a percentage, or -1 for
//         the default. A first line that starts with "cc" is skipped.
// stdout: one CSV row for each input row. An empty limit_* cell means no limit.
// Flags:  --no-opt-in  keep the default 48 KiB per-block cap; otherwise the kernel
//                      is taken to have opted in to the dynamic size it asks for
//         --table      print the device table and the header's blocks-per-SM cap
//         --bench      print nanoseconds per evaluation
// Exit:   0, or 2 if any row was malformed or refused (see its status cell).
//
// `limiters` names every limit that equals the answer. `header_flags` is the
// header's own bit mask, which keeps stale bits when barriers lower the answer.
#include <cuda_occupancy.h>

#include <chrono>
#include <cstdio>
#include <iostream>
#include <random>
#include <string>
#include <vector>

namespace {

struct Device { int cc, threads_per_sm, shared_kib_per_sm; };

// Limits as given by CCCL's cuda/__device/arch_traits.h (nvidia-cuda-cccl 13.3.5).
// It has no entry for 7.2 (filled in as 7.0) or 10.1 (the former name of 11.0).
// Blocks per SM, allocation units and carveout steps come from the header.
const Device kDevices[] = {
    {50, 2048, 64},   {52, 2048, 96},   {53, 2048, 64},   {60, 2048, 64},
    {61, 2048, 96},   {62, 2048, 64},
    {70, 2048, 96},   {72, 2048, 96},   {75, 1024, 64},   {80, 2048, 164},
    {86, 1536, 100},  {87, 1536, 164},  {88, 1536, 100},  {89, 1536, 100},
    {90, 2048, 228},  {100, 2048, 228}, {101, 1536, 228}, {103, 2048, 228},
    {107, 1024, 228}, {110, 1536, 228}, {120, 1536, 100}, {121, 1536, 100},
};

struct Query { int cc, threads, registers, static_shared, dynamic_shared, carveout, barriers; };

cudaOccDeviceProp properties(const Device &d) {
  cudaOccDeviceProp p;
  p.computeMajor = d.cc / 10;
  p.computeMinor = d.cc % 10;
  p.maxThreadsPerBlock = 1024;
  p.maxThreadsPerMultiprocessor = d.threads_per_sm;
  p.regsPerBlock = p.regsPerMultiprocessor = 65536;
  if (d.cc == 53 || d.cc == 62) p.regsPerBlock = 32768;
  p.warpSize = 32;
  p.numSms = 1;
  p.sharedMemPerBlock = 48 * 1024;
  p.sharedMemPerMultiprocessor = d.shared_kib_per_sm * 1024;
  p.reservedSharedMemPerBlock = d.cc >= 80 ? 1024 : 0;
  p.sharedMemPerBlockOptin = p.sharedMemPerMultiprocessor - p.reservedSharedMemPerBlock;
  if (d.cc < 70) p.sharedMemPerBlockOptin = p.sharedMemPerBlock;
  return p;
}

const Device *find(int cc) {
  for (const Device &d : kDevices)
    if (d.cc == cc) return &d;
  return nullptr;
}

cudaOccError evaluate(const Query &q, bool opt_in, cudaOccResult *result) {
  const Device *device = find(q.cc);
  if (!device) return CUDA_OCC_ERROR_UNKNOWN_DEVICE;
  cudaOccDeviceProp p = properties(*device);
  cudaOccFuncAttributes f;
  f.maxThreadsPerBlock = 1024;
  f.numRegs = q.registers;
  f.sharedSizeBytes = q.static_shared;
  f.shmemLimitConfig = opt_in ? FUNC_SHMEM_LIMIT_OPTIN : FUNC_SHMEM_LIMIT_DEFAULT;
  f.maxDynamicSharedSizeBytes = q.dynamic_shared;
  f.numBlockBarriers = q.barriers;
  cudaOccDeviceState state;
  state.carveoutConfig = q.carveout;
  return cudaOccMaxActiveBlocksPerMultiprocessor(result, &p, &f, &state, q.threads, q.dynamic_shared);
}

bool parse(const std::string &line, Query *q) {
  double cc;
  char extra;
  if (std::sscanf(line.c_str(), "%lf ,%8d ,%8d ,%8d ,%8d ,%8d ,%8d %c", &cc, &q->threads, &q->registers,
                  &q->static_shared, &q->dynamic_shared, &q->carveout, &q->barriers, &extra) != 7)
    return false;
  if (!(cc > 0 && cc < 1000)) return false;
  q->cc = int((cc < 20 ? cc * 10 : cc) + 0.5);
  return q->static_shared >= 0 && q->dynamic_shared >= 0 && q->barriers >= 0;
}

int answer_rows(bool opt_in) {
  std::puts("status,blocks_per_sm,active_warps,max_warps,limiters,limit_warps,limit_registers,limit_shared,"
            "limit_blocks,limit_barriers,registers_per_block,shared_per_block,header_flags");
  int exit_code = 0;
  std::string line;
  for (int row = 0; std::getline(std::cin, line); row++) {
    if (line.empty() || (row == 0 && line.rfind("cc", 0) == 0)) continue;
    Query q;
    cudaOccResult r;
    const char *problem = nullptr;
    if (!parse(line, &q)) problem = "malformed";
    else if (cudaOccError e = evaluate(q, opt_in, &r))
      problem = e == CUDA_OCC_ERROR_UNKNOWN_DEVICE ? "unknown_device" : "invalid_input";
    if (problem) {
      std::printf("%s,,,,,,,,,,,,\n", problem);
      exit_code = 2;
      continue;
    }
    const std::pair<const char *, int> limits[] = {
        {"warps", r.blockLimitWarps},   {"registers", r.blockLimitRegs},    {"shared", r.blockLimitSharedMem},
        {"blocks", r.blockLimitBlocks}, {"barriers", r.blockLimitBarriers},
    };
    int blocks = r.activeBlocksPerMultiprocessor;
    std::string names, cells;
    for (auto [name, limit] : limits) {
      if (limit == blocks) names += (names.empty() ? "" : "+") + std::string(name);
      cells += "," + (limit == INT_MAX ? "" : std::to_string(limit));
    }
    std::printf("ok,%d,%d,%d,%s%s,%d,%zu,%u\n", blocks, blocks * ((q.threads + 31) / 32),
                find(q.cc)->threads_per_sm / 32, names.c_str(), cells.c_str(), r.allocatedRegistersPerBlock,
                r.allocatedSharedMemPerBlock, r.limitingFactors);
  }
  return exit_code;
}

int print_table() {
  std::puts("cc,threads_per_sm,blocks_per_sm,shared_per_sm,shared_per_block_opt_in,reserved_per_block,header_knows_it");
  for (const Device &d : kDevices) {
    cudaOccDeviceProp p = properties(d);
    cudaOccResult r;
    bool known = evaluate({d.cc, 32, 8, 0, 0, -1, 0}, true, &r) == CUDA_OCC_SUCCESS;
    std::printf("%d.%d,%d,%s,%zu,%zu,%zu,%s\n", d.cc / 10, d.cc % 10, d.threads_per_sm,
                known ? std::to_string(r.blockLimitBlocks).c_str() : "", p.sharedMemPerMultiprocessor,
                p.sharedMemPerBlockOptin, p.reservedSharedMemPerBlock, known ? "yes" : "no");
  }
  return 0;
}

int bench() {
  const int ccs[] = {75, 80, 86, 89, 90, 100, 120};
  std::mt19937 random(1);
  auto below = [&](int n) { return int(random() % n); };
  std::vector<Query> queries(1 << 20);
  for (Query &q : queries) q = {ccs[below(7)], 32 * (1 + below(32)), 1 + below(255), below(49153), 0, -1, 1};
  double best = 1e30;
  long checksum = 0;
  for (int round = 0; round < 7; round++) {
    auto start = std::chrono::steady_clock::now();
    for (const Query &q : queries) {
      cudaOccResult r;
      if (evaluate(q, true, &r) == CUDA_OCC_SUCCESS) checksum += r.activeBlocksPerMultiprocessor;
    }
    std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
    best = std::min(best, spent.count() / queries.size());
  }
  std::printf("%.1f ns per evaluation (best of 7 rounds of %zu, checksum %ld)\n", best, queries.size(), checksum);
  return 0;
}

}  // namespace

int main(int argc, char **argv) {
  std::string flag = argc > 1 ? argv[1] : "";
  if (argc == 1) return answer_rows(true);
  if (argc == 2 && flag == "--no-opt-in") return answer_rows(false);
  if (argc == 2 && flag == "--table") return print_table();
  if (argc == 2 && flag == "--bench") return bench();
  std::fputs("usage: occupancy_oracle [--no-opt-in | --table | --bench] < rows.csv\n", stderr);
  return 2;
}
