#include "formats/onnx/read/importer.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "formats/onnx/read/steps.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/movement.h"

namespace octavo::onnx {

ValueId Importer::Input(size_t index) const {
  if (!Has(index)) Fail("input {} is missing", index);
  return inputs()[index];
}

ValueId Importer::InputOfRank(size_t index, int64_t rank) {
  const ValueId input = WithRank(Input(index), rank);
  if (rank >= 0 && RankOf(input) != rank)
    Fail("input {} has rank {}, but must have {}", index, RankOf(input), rank);
  return current_.inputs[index] = input;
}

ValueId Importer::ListOperand(std::string_view attribute, size_t index) {
  if (attributes().Has(attribute)) return Integers(attributes().Integers(attribute));
  if (Has(index) && (facts().rank(Input(index)) > 1 || !kIndices.contains(TypeOf(Input(index))))) {
    Fail("input {} is {}, but must be a list of integers", Quoted(attribute),
         Describe(value(Input(index)).type));
  }
  return OptionalInput(index);
}

ValueId Importer::RequiredList(std::string_view attribute, size_t index) {
  const ValueId list = ListOperand(attribute, index);
  if (list == kAbsent) Fail("{} is missing, as an input and as an attribute", Quoted(attribute));
  return list;
}

ValueId Importer::TensorAttribute(std::string_view name) {
  StoredTensor tensor = tensors_.Read(attributes().Tensor(name));
  if (HeldAs(tensor.type) == DataType::kUnsupported)
    Refuse("tensors of type " + ToString(tensor.type));
  return AddStored(std::move(tensor));
}

int Importer::Axis(ValueId id, std::optional<int64_t> fallback) const {
  return AxisOf(*this, id, attributes().Integer("axis", fallback));
}

ValueId Importer::Delegate(std::string_view name, std::vector<ValueId> operands) {
  Current caller = std::exchange(current_, {opset(), &attributes(), std::move(operands)});
  FindMapping(name)->import(*this);
  return std::exchange(current_, std::move(caller)).results[0];
}

ValueId Importer::AddList(std::vector<ValueId> items, DataType type) {
  const ValueId id = Add({.type = {type, {0}}, .data = SharedBytes()});
  lists_[id] = std::move(items);
  return id;
}

const std::vector<ValueId>* Importer::ListOf(ValueId id) const {
  const auto found = lists_.find(id);
  return found == lists_.end() ? nullptr : &found->second;
}

ValueId Importer::Stacked(ValueId id) {
  const std::vector<ValueId>* items = ListOf(id);
  if (items == nullptr) return id;
  if (items->empty()) return Add(value(id));
  for (const ValueId item : *items) {
    if (HasRank(item) && HasRank(items->front()) &&
        Same(Dimensions(item), Dimensions(items->front())).never()) {
      Refuse("a sequence of tensors of several shapes, which only a run puts to use");
    }
  }
  return Step(ops::kPack, ops::AlongAxis{}, *items);
}

ValueId Importer::AddStored(StoredTensor tensor) {
  // Enough to rearrange and scale every weight.
  folding_bytes_left_ += 4 * tensor.value.type.byte_size();
  return Add(std::move(tensor.value), tensor.type);
}

std::span<const Mapping> AllMappings() {
  static const auto mappings = [] {
    std::vector<Mapping> list;
    for (const auto family :
         {AttentionMappings, BlockMappings,         ControlMappings,   ConvolutionMappings,
          EinsumMappings,    ElementwiseMappings,   FunctionMappings,  FusedMappings,
          ImageMappings,     IndexingMappings,      LossMappings,      MachineLearningMappings,
          MatrixMappings,    NormalizationMappings, PlainMappings,     PoolMappings,
          QuantizedMappings, RandomMappings,        RecurrentMappings, ReductionMappings,
          ResizeMappings,    SamplingMappings,      SelectionMappings, SequenceMappings,
          ShapeMappings,     SignalMappings}) {
      std::ranges::copy(family(), std::back_inserter(list));
    }
    std::ranges::sort(list, {}, &Mapping::name);
    return list;
  }();
  return mappings;
}

const Mapping* FindMapping(std::string_view name) {
  const std::span<const Mapping> mappings = AllMappings();
  const auto found = std::ranges::find(mappings, name, &Mapping::name);
  return found != mappings.end() ? &*found : nullptr;
}

}  // namespace octavo::onnx
