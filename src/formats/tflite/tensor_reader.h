#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "formats/tflite/source.h"
#include "graph/graph.h"

namespace octavo::tflite {

// What Octavo lacks to compute on a tensor, such as "string tensors", or else nothing.
std::string WhyUnsupported(const wire::Tensor& tensor);

class TensorReader {
 public:
  explicit TensorReader(Source& source) : source_(source) {}

  Value Read(const wire::Tensor& tensor);
  // As in Module.
  bool has_stray_axis() const { return has_stray_axis_; }

 private:
  void ReadShape(const wire::Tensor& tensor, Value& value);
  void ReadScaling(const wire::Scaling& scaling, TensorType& type);
  SharedBytes ReadData(const wire::Tensor& tensor, const SharedBytes& blob, const TensorType& type);

  Source& source_;
  bool has_stray_axis_ = false;
  // By blob and element type, so that tensors which share a blob share its copy too.
  std::map<std::pair<uint32_t, uint8_t>, SharedBytes> decoded_;
};

}  // namespace octavo::tflite
