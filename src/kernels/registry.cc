#include "kernels/registry.h"

#if defined(__aarch64__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

#define OCTAVO_DECLARE_SET(set) \
  namespace set {               \
  extern const KernelSet kSet;  \
  }

namespace octavo::kernels {

OCTAVO_DECLARE_SET(portable)
OCTAVO_DECLARE_SET(avx2)
OCTAVO_DECLARE_SET(avxvnni)
OCTAVO_DECLARE_SET(avx512vnni)
OCTAVO_DECLARE_SET(neon)
OCTAVO_DECLARE_SET(dotprod)
OCTAVO_DECLARE_SET(i8mm)

namespace {

std::vector<const KernelSet*> DetectSets() {
  std::vector<const KernelSet*> sets;
#if defined(__x86_64__)
  // These also check that the operating system saves the wide registers.
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
#ifndef OCTAVO_NO_VNNI_SETS
    if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      sets.push_back(&avx512vnni::kSet);
    }
    // Older compilers have no name for this one: it is bit 4 of EAX in leaf 7, subleaf 1.
    unsigned eax = 7;
    unsigned ecx = 1;
    asm("cpuid" : "+a"(eax), "+c"(ecx) : : "ebx", "edx");
    if ((eax >> 4 & 1) != 0) sets.push_back(&avxvnni::kSet);
#endif
    sets.push_back(&avx2::kSet);
  }
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) {
    if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) sets.push_back(&i8mm::kSet);
    sets.push_back(&dotprod::kSet);
  }
  sets.push_back(&neon::kSet);
#endif
  sets.push_back(&portable::kSet);
  return sets;
}

}  // namespace

const std::vector<const KernelSet*>& AvailableSets() {
  static const std::vector<const KernelSet*> sets = DetectSets();
  return sets;
}

}  // namespace octavo::kernels
