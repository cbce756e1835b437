#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "octavo/data.h"
#include "octavo/export.h"
#include "octavo/model.h"
#include "octavo/quantize.h"
#include "octavo/session.h"

namespace octavo {

struct ConvertOptions {
  // Whether an integer result's float inputs and outputs stay float.
  IoType io = IoType::kFloat;
  // For the calibration runs.
  RunOptions run;
  Progress progress;
  // Of the result. Samples are in the source model's layout.
  IoLayout io_layout = IoLayout::kKeep;
  Target target = Target::kDefault;
};

struct ConvertResult {
  Model model;
  // Whether the source had learned ranges, so that the result computes in integers.
  bool learned_ranges = false;
  // The tensors that had no range, and the number of samples that measured them.
  std::vector<std::string> calibrated;
  int64_t samples = 0;
  std::vector<FloatLayer> float_layers;
  std::vector<std::string> warnings;
};

// The model in the form that a .tflite or .onnx file holds best. A float graph stays float, and one
// with FakeQuant nodes becomes integer, with their ranges as its scales. An integer one keeps its
// own.
//
// `samples` measure the tensors that have no range. Without samples, an Error names any such.
OCTAVO_API ConvertResult Convert(const Model& model, const ConvertOptions& options = {});
OCTAVO_API ConvertResult Convert(const Model& model, SampleStream& samples,
                                 const ConvertOptions& options = {});

// The same as Model::Save.
OCTAVO_API std::vector<std::string> Export(const Model& model, const std::filesystem::path& path);

}  // namespace octavo
