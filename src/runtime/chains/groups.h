#pragma once

#include <vector>

#include "runtime/compile/lowering.h"

namespace octavo {

// Nodes whose results have one number of elements, and which can run as one step where the last of
// them stands: until then nothing else reads those results.
struct ChainGroup {
  // A node whose step can work on its own results before it stores them, or null.
  const Node* head = nullptr;
  // Those that are a Link, in the graph's order.
  std::vector<const Node*> links;
};

class ChainGroups {
 public:
  explicit ChainGroups(const Lowering& lowering);

  // Null if the node is in none.
  const ChainGroup* Of(const Node& node) const;

 private:
  void Join(const Node& link);
  void Start(const Node& node, ChainGroup group);
  // The open group that computes the value, or -1.
  int OpenGroupOf(ValueId id) const;
  void Close(ValueId id);

  const Lowering& lowering_;
  std::vector<ChainGroup> groups_;
  std::vector<bool> is_open_;
  // By node.
  std::vector<int> members_;
};

// The DEQUANTIZE that computes this operand of a link, if the link's chain does that work itself,
// even where others do so too. Codes are fewer bytes to read. Otherwise null.
const Node* BorrowedDequantize(const Lowering& lowering, const Node& link, ValueId operand);

}  // namespace octavo
