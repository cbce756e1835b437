// Operators that move values between an image's pixels and its channels.
#include <array>

#include "base/error.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/read/steps.h"
#include "ops/movement/transpose.h"

namespace octavo::onnx {
namespace {

void FinishImage(Importer& node, ValueId image) { node.Finish(ChannelsFirst(node, image, 4)); }

ops::Blocks BlocksOf(Importer& node) {
  node.InputOfRank(0, 4);
  const int64_t size = node.attributes().Integer("blocksize");
  if (size < 1 || size > INT16_MAX) Fail("block size {} is out of range", size);
  return {size};
}

// Reads the channels as a matrix of this shape, and transposes it.
ValueId InterleavedChannels(Importer& node, ValueId image, int64_t rows, int64_t columns) {
  const ValueId sizes =
      Join(node, {SizesOf(node, image, {0, 1, 2}), node.Integers({rows, columns})});
  return FlattenedFrom(node, MovedAxis(node, Reshaped(node, image, sizes), 4, 3), 3);
}

bool HasBlocksInside(const Importer& node) {
  return node.attributes().Choice("mode", {"DCR", "CRD"}) == 1;
}

void MapDepthToSpace(Importer& node) {
  const ops::Blocks blocks = BlocksOf(node);
  ValueId image = ChannelsLast(node, node.Input(0));
  if (HasBlocksInside(node))
    image = InterleavedChannels(node, image, -1, blocks.size * blocks.size);
  FinishImage(node, node.Step(ops::kDepthToSpace, blocks, {image}));
}

void MapSpaceToDepth(Importer& node) {
  const ops::Blocks blocks = BlocksOf(node);
  const ValueId image = node.Step(ops::kSpaceToDepth, blocks, {ChannelsLast(node, node.Input(0))});
  FinishImage(node, HasBlocksInside(node)
                        ? InterleavedChannels(node, image, blocks.size * blocks.size, -1)
                        : image);
}

}  // namespace

std::span<const Mapping> ImageMappings() {
  static constexpr auto kMappings = std::to_array<Mapping>({
      {"DepthToSpace", MapDepthToSpace},
      {"SpaceToDepth", MapSpaceToDepth},
  });
  return kMappings;
}

}  // namespace octavo::onnx
