#include <array>
#include <cmath>

#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "formats/onnx/tensors.h"
#include "ops/signal/random.h"

namespace octavo::onnx {
namespace {

template <bool kNormal, bool kLikeInput>
void MapRandom(Importer& node) {
  const Attributes& attributes = node.attributes();
  const ElementType type = ToElementType(attributes.Integer("dtype", 1));
  if (HeldAs(type) != DataType::kFloat32) Refuse("a result of type " + ToString(type));
  const ValueId shape = kLikeInput ? SizesOf(node, node.Input(0)) : node.RequiredList("shape", 0);
  const ValueId generator = node.AddState(DataType::kInt64);
  // Without a seed, each node still has numbers of its own, and every load gives the same.
  const float seed =
      attributes.Float("seed", static_cast<float>(int64_t{generator} * 7919 % 1000003));
  const ops::RandomNumbers random{
      kNormal, std::abs(seed) < 0x1p62F ? static_cast<uint32_t>(static_cast<int64_t>(seed)) : 0};
  const ValueId numbers = node.Step(ops::kRandom, random, {shape, generator}, DataType::kFloat32);
  const float offset = attributes.Float(kNormal ? "mean" : "low", 0);
  const float spread =
      kNormal ? attributes.Float("scale", 1) : attributes.Float("high", 1) - offset;
  const ValueId scaled = Scaled(node, numbers, spread);
  node.Finish(offset == 0 ? scaled : Plus(node, scaled, node.Float(offset)));
}

}  // namespace

std::span<const Mapping> RandomMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"RandomNormal", MapRandom<true, false>},
      {"RandomNormalLike", MapRandom<true, true>},
      {"RandomUniform", MapRandom<false, false>},
      {"RandomUniformLike", MapRandom<false, true>},
  });
  return kMappings;
}

}  // namespace octavo::onnx
