#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "octavo/data.h"
#include "octavo/export.h"
#include "octavo/model.h"
#include "octavo/quantize.h"

namespace octavo {

enum class OptimizerType { kAdam, kSgd };

// An integer model beside the float one, on samples that training never sees.
struct HeldOutFigures {
  // Of the worst output. Infinite if the outputs are equal.
  double sqnr_db = 0;
  // The share of samples with the same best class, if the only output holds class scores.
  std::optional<double> agreement;
  // With labels, the share of samples whose label is the best class.
  std::optional<double> top1;
};

// Both counts start at 1.
struct FinetuneStatus {
  int64_t epoch = 0;
  int64_t epochs = 0;
  int64_t step = 0;
  int64_t steps = 0;
  // Averaged over the latest steps.
  double loss = 0;
  double seconds_left = 0;
  // After the last step of an epoch.
  std::optional<HeldOutFigures> held_out;
};

struct FinetuneOptions {
  // The form of the result, and the post-training quantization that training starts from. Its
  // `run`, `progress` and `seed` serve training too.
  QuantizeOptions quantize;
  // The figures are those of the result once it is saved in this format, unless `quantize` has a
  // format or a target.
  FileFormat format = FileFormat::kTflite;

  // Both are chosen to suit the data and the model by default. The rate is relative to the size of
  // each channel's weights, and falls along a cosine.
  std::optional<int64_t> epochs;
  std::optional<double> learning_rate;
  int64_t batch_size = 32;
  OptimizerType optimizer = OptimizerType::kAdam;
  // The first step that is quantized.
  int64_t quant_delay = 0;
  // Batch norms use each batch's statistics until this step. By default they never do.
  int64_t freeze_bn_delay = 0;

  // As in EvaluateOptions, except that the images' folders count only if `labels` is a folder.
  // Without labels, the model learns to give the float model's outputs.
  std::variant<std::monostate, std::filesystem::path, std::vector<int64_t>> labels;
  std::filesystem::path class_names;
  std::optional<int64_t> label_offset;

  // If this file exists, training goes on from it. It is replaced every few seconds.
  std::filesystem::path checkpoint;
  // Called on the caller's thread after each step. Throwing from it stops the work.
  std::function<void(const FinetuneStatus&)> monitor;
};

struct FinetuneResult {
  // From the last epoch that was no worse than the start. If there was none, the start itself.
  Model model;
  int64_t kept_epoch = 0;
  int64_t epochs = 0;
  int64_t steps = 0;
  // The steps that a checkpoint supplied.
  int64_t resumed_steps = 0;
  // The time that each of the others took.
  double step_seconds = 0;
  double learning_rate = 0;
  int64_t training_samples = 0;
  int64_t held_out_samples = 0;

  HeldOutFigures before;
  HeldOutFigures after;
  // With labels: of the float model, and of the float graph that simulates `model`.
  std::optional<double> float_top1;
  std::optional<double> evaluation_graph_top1;

  std::vector<FloatLayer> float_layers;
  std::vector<std::string> warnings;
};

// Quantization-aware training. `samples` must not have been read from. They are read once, into a
// temporary file, so they need not fit in memory. The same samples, options and kernels give the
// same model on any number of threads. Throws, with advice, if the loss diverges.
OCTAVO_API FinetuneResult Finetune(const Model& model, Dataset& samples,
                                   const FinetuneOptions& options = {});

}  // namespace octavo
