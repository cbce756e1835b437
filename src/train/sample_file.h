#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <vector>

#include "octavo/tensor.h"

namespace octavo::train {

// Samples in a temporary file, so that each epoch can take them in another order however many there
// are. The file has no name, and so is gone even if the process is killed.
class SampleFile {
 public:
  SampleFile();

  // Throws if the sample holds NaN or infinity, or differs from the first in a type or a shape.
  void Append(std::span<const Tensor> sample);

  int64_t size() const { return size_; }
  // The types and shapes of one sample, without data.
  const std::vector<TensorView>& form() const { return form_; }
  // Of all that was appended.
  uint64_t hash() const { return hash_; }

  // Any number of threads may read at once.
  void Read(int64_t sample, size_t input, std::byte* target) const;
  std::vector<Tensor> Read(int64_t sample) const;

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::vector<TensorView> form_;
  // Where each input starts within a sample, and where the sample ends.
  std::vector<uint64_t> offsets_ = {0};
  int64_t size_ = 0;
  uint64_t hash_ = 0;
};

}  // namespace octavo::train
