#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/read/graph_builder.h"
#include "formats/onnx/read/messages.h"
#include "formats/onnx/tensors.h"

namespace octavo::onnx {

struct Subgraph {
  Graph graph;
  // The outer graph's values that it reads. Its last inputs stand for these.
  std::vector<ValueId> captured;
};

// What a mapping sees of one node of the file. It adds any number of steps to the graph, and calls
// Finish for each of the node's outputs. A node is refused if its mapping leaves an attribute
// unread, and so is any output that it does not finish.
class Importer : public GraphBuilder {
 public:
  int64_t opset() const { return current_.opset; }
  const Attributes& attributes() const { return *current_.attributes; }

  // With kAbsent for those that are left out.
  const std::vector<ValueId>& inputs() const { return current_.inputs; }
  bool Has(size_t index) const { return OptionalInput(index) != kAbsent; }
  ValueId OptionalInput(size_t index) const {
    return index < inputs().size() ? inputs()[index] : kAbsent;
  }
  // Throws if it is left out.
  ValueId Input(size_t index) const;
  // The input, which must have this rank unless that is -1. From then on, Input gives it as
  // WithRank does.
  ValueId InputOfRank(size_t index, int64_t rank);
  // Input gives this from then on.
  void SetInput(size_t index, ValueId id) { current_.inputs.at(index) = id; }
  // A list of integers that is an attribute in old opsets and an input in new ones, or kAbsent.
  ValueId ListOperand(std::string_view attribute, size_t index);
  ValueId RequiredList(std::string_view attribute, size_t index);
  // The constant that an attribute holds.
  ValueId TensorAttribute(std::string_view name);
  // The attribute "axis", as an axis of `id`. It counts from the front, unless the rank is open.
  int Axis(ValueId id, std::optional<int64_t> fallback) const;

  size_t output_count() const { return current_.outputs.size(); }
  bool Wants(size_t output) const {
    return output < output_count() && !current_.outputs[output].empty();
  }
  // Makes this value the next output. It may be any value, such as an input.
  void Finish(ValueId id) { current_.results.push_back(id); }

  // The first output of the operator `name`, with the current attributes and these inputs.
  ValueId Delegate(std::string_view name, std::vector<ValueId> operands);

  // A sequence is a list of values as long as its length is known. Any other, and one that crosses
  // into or out of a subgraph, is a tensor with its items along the first axis.
  ValueId AddList(std::vector<ValueId> items, DataType type);
  // Null unless the value stands for such a list.
  const std::vector<ValueId>* ListOf(ValueId id) const;
  // Any other value stays as it is.
  ValueId Stacked(ValueId id);

  // Gives a value for each of a subgraph's inputs.
  using BindPorts = FunctionRef<std::vector<ValueId>(Importer& body, std::span<const StoredPort>)>;
  // Imports the graph that an attribute holds as part of this one, and returns its outputs.
  virtual std::vector<ValueId> InlineSubgraph(std::string_view attribute, BindPorts bind) = 0;
  // A graph of its own, whose outputs `build` returns. If they cannot be computed, the current node
  // is given up.
  virtual Subgraph BuildSubgraph(FunctionRef<std::vector<ValueId>(Importer& body)> build) = 0;
  // The same for the graph that an attribute holds.
  virtual Subgraph ReadSubgraph(std::string_view attribute, BindPorts bind) = 0;
  // These two are for a body: an input of its own, which comes before any capture, and a value of
  // the graph around it.
  virtual ValueId AddInput(Value value) = 0;
  virtual ValueId Capture(ValueId outer) = 0;
  // A list that lasts from one import of the current node to the next.
  virtual std::vector<Value>& RememberedInputs(std::string_view attribute) = 0;
  // Adds a node that runs these bodies, and returns its results.
  virtual std::vector<ValueId> AddFlow(const OpDef& op, size_t carried,
                                       std::vector<ValueId> operands,
                                       std::vector<Graph> bodies) = 0;

 protected:
  struct Current {
    int64_t opset = 0;
    const Attributes* attributes = nullptr;
    std::vector<ValueId> inputs;
    std::span<const std::string_view> outputs;
    std::vector<ValueId> results;
  };

  explicit Importer(TensorReader& tensors) : tensors_(tensors) {}
  ~Importer() override = default;

  ValueId AddStored(StoredTensor tensor);

  TensorReader& tensors_;
  Current current_;

 private:
  std::map<ValueId, std::vector<ValueId>> lists_;
};

// How one of ONNX's operators is imported.
struct Mapping {
  std::string_view name;
  void (*import)(Importer&);
};

// Each family is a file of its own, and has a place in AllMappings.
std::span<const Mapping> AttentionMappings();
std::span<const Mapping> BlockMappings();
std::span<const Mapping> ControlMappings();
std::span<const Mapping> ConvolutionMappings();
std::span<const Mapping> EinsumMappings();
std::span<const Mapping> ElementwiseMappings();
std::span<const Mapping> FunctionMappings();
std::span<const Mapping> FusedMappings();
std::span<const Mapping> ImageMappings();
std::span<const Mapping> IndexingMappings();
std::span<const Mapping> LossMappings();
std::span<const Mapping> MachineLearningMappings();
std::span<const Mapping> MatrixMappings();
std::span<const Mapping> NormalizationMappings();
std::span<const Mapping> PlainMappings();
std::span<const Mapping> PoolMappings();
std::span<const Mapping> QuantizedMappings();
std::span<const Mapping> RandomMappings();
std::span<const Mapping> RecurrentMappings();
std::span<const Mapping> ReductionMappings();
std::span<const Mapping> ResizeMappings();
std::span<const Mapping> SamplingMappings();
std::span<const Mapping> SelectionMappings();
std::span<const Mapping> SequenceMappings();
std::span<const Mapping> ShapeMappings();
std::span<const Mapping> SignalMappings();

// In the order of their names.
std::span<const Mapping> AllMappings();
// Null for an operator that Octavo lacks. One outside the standard is named "domain.Operator".
const Mapping* FindMapping(std::string_view name);

}  // namespace octavo::onnx
