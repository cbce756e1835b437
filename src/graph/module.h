#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "graph/graph.h"
#include "octavo/target.h"

namespace octavo {

// A named entry point, with its own names for one graph's inputs and outputs.
struct Signature {
  struct Port {
    std::string name;
    ValueId value = kAbsent;
  };

  std::string name;
  int graph = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

// Bytes that other tools attached to the model. They are carried along unread.
struct Metadata {
  std::string name;
  SharedBytes bytes;
};

// Everything that a model file holds.
struct Module {
  // Begins every message about this model: usually its path.
  std::string source;
  std::string description;
  // The first is the main graph.
  std::vector<Graph> graphs;
  std::vector<Signature> signatures;
  std::vector<Metadata> metadata;
  // A zip archive of the files that the metadata refers to, such as labels. Usually empty.
  SharedBytes associated_files;
  // The main graph node for node, if reading it rearranged it. This one has every tensor that the
  // file names, in the file's layout.
  std::optional<Graph> as_written;
  // Of an ONNX file's standard operators.
  int64_t opset = 0;
  // The size of the source, with any files beside it that hold its weights.
  uint64_t source_bytes = 0;
  // A hash of those files. A module that was made or changed in memory has none.
  std::optional<uint64_t> source_hash;
  // What it was quantized or converted for. Model files hold neither of these.
  Target target = Target::kDefault;
  // For Target::kMicro, as in Footprint.
  uint64_t arena_bytes = 0;
  // That of its file, or .tflite for a frozen graph.
  FileFormat format = FileFormat::kTflite;
  bool is_frozen_graph = false;
  // How its file stored weights. Those that can be are written in that way again.
  bool has_half_weights = false;
  bool has_sparse_weights = false;
  // Its file gives a vector scales along another axis than its own, which LiteRT refuses.
  bool has_stray_scale_axis = false;
};

}  // namespace octavo
