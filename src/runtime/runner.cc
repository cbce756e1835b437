#include "runtime/runner.h"

#include <algorithm>
#include <utility>

#include "graph/bodies.h"
#include "ops/evaluate.h"
#include "runtime/compile/kernel_choice.h"
#include "runtime/compile/program.h"
#include "runtime/execution.h"

namespace octavo {

std::shared_ptr<const Program> Compile(Graph graph, const RunOptions& options,
                                       std::shared_ptr<const WeightStore> store) {
  bool quantized = false;
  ForEachGraph(graph, [&](const Graph& part) {
    quantized = quantized || std::ranges::any_of(part.values, IsScaled, &Value::type);
  });
  return std::make_shared<Program>(
      std::move(graph), std::make_shared<Packer>(ChooseKernels(options.kernels), options.max_memory,
                                                 std::move(store), quantized));
}

struct Runner::Impl {
  Impl(std::shared_ptr<const Program> compiled, int threads)
      : program(std::move(compiled)),
        resources(threads,
                  MemoryBudget(program->packer().max_memory(), &program->packer().bytes())),
        execution(*program, resources) {}

  std::span<const TensorView> Run(std::span<const TensorView> inputs, const Watcher* watcher,
                                  std::vector<LayerTime>* profile) {
    resources.watcher = watcher;
    return execution.Run(inputs, profile);
  }

  std::shared_ptr<const Program> program;
  Resources resources;
  Execution execution;
};

Runner::Runner(std::shared_ptr<const Program> program, int threads)
    : impl_(std::make_unique<Impl>(std::move(program), threads)) {}

Runner::Runner(Graph graph, const RunOptions& options)
    : Runner(Compile(std::move(graph), options), options.threads) {}

Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

Runner Runner::Clone() const { return {impl_->program, impl_->resources.pool.size()}; }

std::span<const TensorView> Runner::Run(std::span<const TensorView> inputs) {
  return impl_->Run(inputs, nullptr, nullptr);
}

std::span<const TensorView> Runner::Run(std::span<const TensorView> inputs, Watcher watcher) {
  return impl_->Run(inputs, &watcher, nullptr);
}

std::vector<LayerTime> Runner::Profile(std::span<const TensorView> inputs) {
  std::vector<LayerTime> layers;
  impl_->Run(inputs, nullptr, &layers);
  return layers;
}

void Runner::ResetState() { impl_->execution.ResetState(); }

}  // namespace octavo
