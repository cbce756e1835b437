#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace octavo {

// For TensorFlow models in any other form than a frozen binary graph.
inline constexpr std::string_view kHowToFreeze =
    "freeze the model with TensorFlow's convert_variables_to_constants_v2 (freeze_graph in "
    "TensorFlow 1), and save it with tf.io.write_graph(..., as_text=False). docs/tensorflow.md has "
    "the script";

// Says what a file that Octavo cannot read seems to be, and what to do about it.
std::string ExplainForeignFile(std::span<const std::byte> file);

}  // namespace octavo
