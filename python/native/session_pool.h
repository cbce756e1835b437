#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "data/input_adapter.h"
#include "native/arrays.h"
#include "octavo/session.h"

namespace octavo::python {

// Runs one selection of a model for any number of Python threads, each on a session of its own.
// A recurrent model has only one state, so there they take turns. The GIL guards the pool itself.
class SessionPool {
 public:
  SessionPool(const Model& model, const RunOptions& options, const Selection& selection);

  const std::vector<TensorInfo>& inputs() const { return prototype_.inputs(); }
  const std::vector<TensorInfo>& outputs() const { return prototype_.outputs(); }
  bool is_recurrent() const { return is_recurrent_; }

  // The results are new arrays.
  nb::list Run(const nb::tuple& arrays);
  void ResetState();

 private:
  // The vectors are kept so that a run need not allocate them.
  struct Worker {
    Session session;
    // The caller's, or the row-major copies that `inputs` views in their place.
    std::vector<nb::object> arrays;
    std::vector<Tensor> converted;
    std::vector<TensorView> inputs;
  };

  class Lease;

  void RecoverFromFork();
  void BindInputs(Worker& worker) const;
  std::span<const TensorView> Compute(Worker& worker);

  // Never run, so it can be cloned while others are running.
  Session prototype_;
  std::vector<data::InputAdapter> adapters_;
  std::vector<std::unique_ptr<Worker>> idle_;
  bool is_recurrent_;
  bool has_subgraphs_;
  std::mutex state_mutex_;
  // How many threads are running or waiting for their turn.
  int leases_ = 0;
  int fork_count_;
  // Runs on fewer bytes of input than this have proved too short to release the GIL for.
  size_t quick_bytes_ = 0;
};

}  // namespace octavo::python
