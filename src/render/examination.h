#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "octavo/compare.h"

// A comparison, and what follows from it: all that the command and Python present.
namespace octavo::report {

struct ModelFile {
  Model model;
  // Empty for a model that has no file.
  std::string path;
  uint64_t bytes = 0;
};

struct Suggestion {
  std::string reason;
  // For a POSIX shell.
  std::string command;
};

struct Findings {
  ModelFile original;
  ModelFile quantized;
  Comparison comparison;
  // For each layer, its share of the noise that the layers cause in the output one by one.
  std::vector<double> harm;
  // The layers' indices, the most harmful first.
  std::vector<size_t> ranking;
  std::vector<Suggestion> suggestions;

  // Of the worst output or group of channels.
  double sqnr_db() const;
};

// TensorFlow's converter joins the names of all that it fused. Of a long list, this keeps the
// first.
std::string ShortName(const std::string& name);

struct DataFile {
  // Empty for data that has no file.
  std::string path;
  DataOptions preparation;
};

// `samples` are the data, opened for the float model.
Findings Examine(ModelFile original, ModelFile quantized, const DataFile& data, Dataset& samples,
                 const CompareOptions& options);

}  // namespace octavo::report
