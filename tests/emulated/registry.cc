#include "kernels/registry.h"

namespace octavo::kernels {

namespace emulated_avx512vnni {
extern const KernelSet kSet;
}
namespace emulated_avxvnni {
extern const KernelSet kSet;
}

const std::vector<const KernelSet*>& AvailableSets() {
  static const std::vector sets = {&emulated_avx512vnni::kSet, &emulated_avxvnni::kSet};
  return sets;
}

}  // namespace octavo::kernels
