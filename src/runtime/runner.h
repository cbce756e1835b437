#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "octavo/session.h"

namespace octavo {

// Runs one graph, planning it anew for each shape of its inputs. To read other tensors than the
// outputs, list those in `graph.outputs`. Errors name the node; the caller adds the file.
class Runner {
 public:
  // Throws if the graph has unsupported operators or the options are not valid.
  Runner(Graph graph, const RunOptions& options);
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner();

  // A runner for another thread. It shares plans and packed weights, and nothing that changes.
  Runner Clone() const;

  // The results stay valid until the next call.
  std::span<const TensorView> Run(std::span<const TensorView> inputs);
  std::vector<LayerTime> Profile(std::span<const TensorView> inputs);
  void ResetState();

 private:
  class Impl;
  explicit Runner(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace octavo
