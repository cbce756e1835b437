#pragma once

#include <cstddef>
#include <span>

#include "base/bytes.h"
#include "graph/module.h"

namespace octavo::graphdef {

// The format has no identifier, so this asks whether the file starts with a node's name and
// operator.
bool StartsLikeGraph(std::span<const std::byte> file);

// Reads a frozen graph. A result is named "node", or "node:1" if it is not its node's first. The
// inputs are the placeholders and the outputs are the nodes that nothing reads, in the file's
// order.
Module Read(const SharedBytes& file);

}  // namespace octavo::graphdef
