#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "octavo/data.h"
#include "octavo/export.h"
#include "octavo/session.h"

namespace octavo {

struct EvaluateOptions {
  // A .npy, IDX or CSV file, or the class of each sample. By default, the images' folders.
  std::variant<std::monostate, std::filesystem::path, std::vector<int64_t>> labels;
  // A text file that names the model's classes, so that labels and folders may use the names.
  std::filesystem::path class_names;
  // Added to each label. By default 0, or 1 with a warning if the model plainly has a background
  // class 0 that the labels lack.
  std::optional<int64_t> label_offset;
  Progress progress;
};

struct Evaluation {
  int64_t samples = 0;
  // The share of samples whose label is the best class, or among the best five. None without
  // labels.
  std::optional<double> top1;
  std::optional<double> top5;
  int64_t label_offset = 0;
  // For each class, how many samples the model gave to it.
  std::vector<int64_t> predictions;
  // Empty unless the options name a file of them.
  std::vector<std::string> class_names;
  // Spent in the model, without reading the data.
  double seconds = 0;
  std::vector<std::string> warnings;
};

// Scores a classifier by its first output that holds class scores. A single score is taken as the
// probability of class 1. `data` must not have been read from.
OCTAVO_API Evaluation Evaluate(Session& session, Dataset& data,
                               const EvaluateOptions& options = {});

}  // namespace octavo
