#pragma once

#include <any>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "formats/tflite/options.h"
#include "ops/op.h"

namespace octavo::tflite {

// The version that first took each element type.
struct TypeVersions {
  int uint8 = 1;
  int int8 = 1;
  int int16 = 1;
  int int32 = 1;
  int int64 = 1;
  int boolean = 1;
};

// Which of an operator's operands LiteRT takes as int64.
enum class Int64Operands { kNone, kData, kAll };

// How an operator appears in a .tflite file, for both the reader and the writer. The file calls it
// by OpDef::name: as the builtin of that name if there is one, and else as a custom operator.
// An elementwise builtin with NoAttributes needs no entry if the defaults are right for it.
struct Mapping {
  const OpDef* op = nullptr;
  OptionsTable table = OptionsTable::kNone;
  // Moves the attributes to or from the options: see WithFields.
  void (*fields)(std::any& attributes, Options& options) = nullptr;

  // A node's version is the higher of the one for its main operand's type, and the one that
  // `version` gives for whatever else it uses.
  TypeVersions since;
  int (*version)(const NodeView& view) = nullptr;
  size_t main_operand = 0;

  // Types in OpDef::types for which LiteRT has no kernel.
  TypeSet litert_lacks;
  Int64Operands int64_operands = Int64Operands::kData;
  // The types of activations with which LiteRT takes int4 weights.
  TypeSet int4_weights_with;

  // Some of its tensors are handles of variables.
  bool takes_resources = false;

  // Which operand each of the file's inputs is, if their orders differ.
  std::span<const size_t> operand_order;
};

// Mapping::fields for an operator with an attribute struct. Without it, an operator has
// NoAttributes.
template <class Attributes, void (*kFields)(Attributes&, Options&)>
void WithFields(std::any& attributes, Options& options) {
  if (!attributes.has_value()) attributes = Attributes();
  kFields(std::any_cast<Attributes&>(attributes), options);
}

// For Mapping::version: the highest version among the features that a node uses.
struct Feature {
  bool used = false;
  int version = 1;
};
int VersionFor(std::initializer_list<Feature> features);

// One list for each family of operators, in operators/. mapping.cc joins them.
std::span<const Mapping> LayerMappings();
std::span<const Mapping> ElementwiseMappings();
std::span<const Mapping> FunctionMappings();
std::span<const Mapping> ReductionMappings();
std::span<const Mapping> MovementMappings();
std::span<const Mapping> IndexingMappings();
std::span<const Mapping> CompositeMappings();
std::span<const Mapping> ControlMappings();

// Null if the format or Octavo has no such operator.
const Mapping* FindMapping(std::string_view name);

// These put a node's inputs from the file's order into the operator's, and back.
std::vector<ValueId> ToOperandOrder(const Mapping& mapping, std::vector<ValueId> stored);
std::vector<ValueId> ToFileOrder(const Mapping& mapping, std::vector<ValueId> operands);

int LowestVersion(const Mapping& mapping, const NodeView& view);

}  // namespace octavo::tflite
