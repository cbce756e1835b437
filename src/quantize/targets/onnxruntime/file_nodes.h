#pragma once

#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace octavo::quantize::ort {

// The nodes of an ONNX file, by their positions there. ONNX Runtime fuses by those, where Octavo
// looks through much more.
class FileNodes {
 public:
  // `written` is the file as it was imported, and `simplified` what Octavo made of that.
  FileNodes(const Graph& written, const Graph& simplified);

  // Why ONNX Runtime would not join this product with the conversions around it. Empty if it would.
  std::string_view WhyUnfused(const Node& product) const;
  // A node that moves dequantized int8 values, and that no QuantizeLinear follows.
  const Node* FindUnpairedMove() const;

 private:
  struct FileNode {
    // The last of Octavo's nodes that stand for it, or its product.
    const Node* main = nullptr;
    std::set<int> readers;
    bool is_output = false;
  };

  // The node of an earlier file node that computes an operand. Null for inputs and constants.
  const Node* SourceOf(const Node& node, size_t slot) const;
  const Node* SoleReader(const Node& node) const;
  bool IsSharedAndSigned(const Node& dequantize) const;

  const Graph& written_;
  const Graph& simplified_;
  std::vector<int> producers_;
  std::map<int, FileNode> nodes_;
  std::set<std::optional<int>> in_simplified_;
};

}  // namespace octavo::quantize::ort
