#include "train/engine.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "passes/specialize.h"
#include "runtime/compile/lowering.h"
#include "train/schedule.h"

namespace octavo::train {
namespace {

using gradients::Frame;
using gradients::Operation;

// Each part of a batch sums its shards' gradients by itself. This many threads can be kept busy,
// unless the parts' sums would take too much memory.
constexpr int64_t kMostParts = 16;
constexpr uint64_t kMostPartBytes = uint64_t{512} << 20;

Graph SpecializeWithVariables(Graph graph, std::span<const ValueId> variables,
                              std::span<const TensorView> example, uint64_t max_memory) {
  for (const ValueId id : variables) graph.values[id].data.reset();
  // For the time being they are inputs, whose shapes are known and whose values are not.
  std::vector<TensorView> inputs(example.begin(), example.end());
  for (const ValueId id : variables) {
    graph.inputs.push_back(id);
    inputs.push_back({graph.values[id].type.dtype, graph.values[id].type.shape});
  }
  graph = Specialize(std::move(graph), inputs, max_memory);
  graph.inputs.resize(example.size());
  MemoryBudget budget(max_memory);
  RequireNoControlFlow(graph);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      if (!graph.values[id].has_fixed_shape()) {
        Fail("{} cannot be trained: the size of its result depends on the data",
             Describe(graph, node));
      }
      budget.Spend(graph.values[id].type.byte_size());
    }
  }
  return graph;
}

std::vector<ValueId> ListVariables(const Graph& graph, std::span<const ValueId> trainable) {
  std::vector<ValueId> variables(trainable.begin(), trainable.end());
  for (size_t id = 0; id < graph.values.size(); ++id) {
    if (graph.values[id].is_state) variables.push_back(id);
  }
  return variables;
}

}  // namespace

void RequireNoControlFlow(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.bodies.empty()) continue;
    Fail("{} cannot be trained: gradients do not pass through control flow", Describe(graph, node));
  }
}

class Engine::Impl {
 public:
  using Loss = FunctionRef<double(const Outcome&)>;

  Impl(const Graph& graph, std::span<const ValueId> trainable, std::span<const TensorView> example,
       const RunOptions& options)
      : variables(ListVariables(graph, trainable)),
        schedule(SpecializeWithVariables(graph, variables, example, options.max_memory), trainable,
                 gradients::TrainingKernelSet(options.kernels)),
        pool(options.threads),
        kernels_(gradients::TrainingKernelSet(options.kernels).training),
        max_memory_(options.max_memory),
        summaries_(schedule.tasks.size()) {
    MemoryBudget(max_memory_).Require(schedule.shared_bytes);
    shared_ = AlignedBuffer(schedule.shared_bytes);
    for (const ValueId id : variables) {
      const Value& value = graph.values[id];
      if (value.data) std::ranges::copy(value.data->span(), Variable(id).begin());
      if (value.is_state) next_state_[id] = AlignedBuffer(value.type.byte_size());
    }
    for (int thread = 0; thread < pool.size(); ++thread) {
      workers_.push_back({ScratchPool(max_memory_ / pool.size())});
    }
  }

  double Run(std::span<const Shard> batch, Loss loss, bool trains) {
    Start(batch);
    std::vector<double> losses(batch.size());
    for (size_t stage = 0; stage < schedule.stages.size(); ++stage) {
      for (const size_t task : schedule.stages[stage].shared) ForwardShared(task);
      if (stage > schedule.loss_stage) continue;
      // In the last stage a shard goes straight on backward, while its tensors are in the cache.
      ForEachShard(stage == schedule.loss_stage, [&](const Context& context) {
        for (const size_t task : schedule.stages[stage].sharded) ForwardShard(task, context);
        if (stage < schedule.loss_stage) return;
        losses[context.shard] = Judge(context, loss);
        if (trains) BackwardShard(stage, context);
      });
    }
    if (trains) {
      FinishBackward();
      for (const auto& [id, next] : next_state_) {
        std::copy_n(next.data(), Variable(id).size(), Variable(id).begin());
      }
    }
    return std::accumulate(losses.begin(), losses.end(), 0.0);
  }

  std::span<std::byte> Variable(ValueId id) const {
    return {shared_.data() + schedule.places[id].data.value(), TypeOf(id).byte_size()};
  }
  std::span<float> TotalGradient(ValueId id) const {
    return {reinterpret_cast<float*>(shared_.data() + schedule.places[id].gradient.value()),
            static_cast<size_t>(TypeOf(id).shape.count())};
  }

  const std::vector<ValueId> variables;
  const Schedule schedule;
  ThreadPool pool;

 private:
  // What one thread reuses from task to task.
  struct Worker {
    ScratchPool scratch;
    std::vector<Operand> operands;
    std::vector<Result> results;
    std::vector<float*> operand_gradients;
    std::vector<float*> result_gradients;
    std::vector<TensorView> outputs;
  };

  // Whose work a call does. The default is that of all shards together.
  struct Context {
    int thread = 0;
    int64_t shard = 0;
    std::byte* memory = nullptr;
    std::byte* part = nullptr;
    bool is_shard = false;
  };

  const TensorType& TypeOf(ValueId id) const { return schedule.graph.values[id].type; }

  void Start(std::span<const Shard> batch) {
    const std::vector<ValueId>& inputs = schedule.graph.inputs;
    for (const Shard& shard : batch) {
      for (size_t index = 0; index < inputs.size(); ++index) {
        const TensorType& planned = TypeOf(inputs[index]);
        if (shard[index].dtype == planned.dtype && shard[index].shape == planned.shape) continue;
        Fail("input {} is {} in one sample and {} in another, but training needs them all alike",
             Quoted(schedule.graph.values[inputs[index]].name), Describe(planned),
             Describe({shard[index].dtype, shard[index].shape}));
      }
    }
    batch_ = batch;
    part_count_ = std::min<int64_t>(
        std::ssize(batch),
        std::clamp<int64_t>(kMostPartBytes / std::max<uint64_t>(schedule.part_bytes, 1), 2,
                            kMostParts));
    const uint64_t slots = schedule.loss_stage == 0 ? pool.size() : batch.size();
    const uint64_t bytes = slots * schedule.shard_bytes + part_count_ * schedule.part_bytes;
    if (bytes > memory_.size()) {
      MemoryBudget(max_memory_).Require(schedule.shared_bytes + bytes);
      memory_ = AlignedBuffer(bytes);
    }
    for (size_t index = 0; index < summaries_.size(); ++index) {
      const Task& task = schedule.tasks[index];
      summaries_[index].assign(task.operation->summary_size * ShardsOf(task), 0);
    }
    for (const auto& [id, next] : next_state_) std::ranges::copy(Variable(id), next.data());
  }

  int64_t ShardsOf(const Task& task) const { return task.reads_shard ? std::ssize(batch_) : 1; }
  std::byte* Part(int64_t index) const { return memory_.data() + index * schedule.part_bytes; }

  void ForEachShard(bool clears_parts, FunctionRef<void(const Context&)> work) {
    pool.Run(part_count_, [&](int64_t part, int thread) {
      if (clears_parts) std::fill_n(Part(part), schedule.part_bytes, std::byte{0});
      const int64_t end = std::ssize(batch_) * (part + 1) / part_count_;
      for (int64_t shard = std::ssize(batch_) * part / part_count_; shard < end; ++shard) {
        // With one stage, a shard's tensors are done with before its thread starts on the next.
        const int64_t slot = schedule.loss_stage == 0 ? thread : shard;
        work({thread, shard, Part(part_count_) + slot * schedule.shard_bytes, Part(part), true});
      }
    });
  }

  std::byte* Data(ValueId id, const Context& context) const {
    const Place& place = schedule.places[id];
    if (place.in_shard && !context.is_shard) return nullptr;
    if (place.data) return (place.in_shard ? context.memory : shared_.data()) + *place.data;
    const Graph& graph = schedule.graph;
    const std::optional<SharedBytes>& constant = graph.values[id].data;
    const void* data = constant ? constant->data() : nullptr;
    if (place.in_shard) {
      data = batch_[context.shard][std::ranges::find(graph.inputs, id) - graph.inputs.begin()].data;
    }
    return static_cast<std::byte*>(const_cast<void*>(data));
  }

  // The whole gradient of a tensor, if it has one.
  float* Gradient(ValueId id, const Context& context) const {
    const Place& place = schedule.places[id];
    if (!place.gradient || (place.in_shard && !context.is_shard)) return nullptr;
    return reinterpret_cast<float*>((place.in_shard ? context.memory : shared_.data()) +
                                    *place.gradient);
  }

  // Where this context adds its share of that.
  float* GradientShare(ValueId id, const Context& context) const {
    const std::optional<uint64_t>& partial = schedule.places[id].partial_gradient;
    return context.is_shard && partial ? reinterpret_cast<float*>(context.part + *partial)
                                       : Gradient(id, context);
  }

  void ClearGradient(ValueId id, const Context& context) const {
    std::memset(Gradient(id, context), 0, TypeOf(id).byte_size());
  }

  // Calls `work` with a task's operation and its tensors.
  void WithFrame(size_t index, const Context& context,
                 FunctionRef<void(const Operation&, const Frame&)> work) {
    const Task& task = schedule.tasks[index];
    const Node& node = *task.node;
    Worker& worker = workers_[context.thread];
    worker.operands.assign(node.inputs.size(), {});
    worker.operand_gradients.assign(node.inputs.size(), nullptr);
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const ValueId id = node.inputs[slot];
      if (id == kAbsent) continue;
      const bool changed = slot < 32 && (task.operation->changed_operands >> slot & 1) != 0;
      worker.operands[slot] = {&TypeOf(id),
                               changed ? next_state_.at(id).data() : Data(id, context)};
      if (task.passes_gradient[slot]) worker.operand_gradients[slot] = GradientShare(id, context);
    }
    worker.results.clear();
    worker.result_gradients.clear();
    for (const ValueId id : node.outputs) {
      worker.results.push_back({&TypeOf(id), Data(id, context)});
      worker.result_gradients.push_back(Gradient(id, context));
    }
    InContext([&] { return Describe(schedule.graph, node); },
              [&] {
                work(*task.operation,
                     {Call(worker.operands, worker.results, worker.scratch, node.rounding),
                      worker.operand_gradients, worker.result_gradients, summaries_[index],
                      ShardsOf(task)});
              });
  }

  void ForwardShared(size_t task) {
    WithFrame(task, {}, [&](const Operation& operation, const Frame& frame) {
      if (!schedule.tasks[task].reads_shard) operation.Summarize(frame, summaries_[task]);
      operation.Forward(frame);
    });
  }

  void ForwardShard(size_t task, const Context& context) {
    WithFrame(task, context, [&](const Operation& operation, const Frame& frame) {
      const int64_t size = operation.summary_size;
      if (size == 0) return operation.Forward(frame);
      operation.Summarize(frame, std::span(summaries_[task]).subspan(context.shard * size, size));
    });
  }

  double Judge(const Context& context, Loss loss) {
    Worker& worker = workers_[context.thread];
    worker.outputs.clear();
    worker.result_gradients.clear();
    for (const ValueId id : schedule.graph.outputs) {
      const Place& place = schedule.places[id];
      if (place.in_shard && place.gradient) ClearGradient(id, context);
      worker.outputs.push_back({TypeOf(id).dtype, TypeOf(id).shape, Data(id, context)});
      worker.result_gradients.push_back(GradientShare(id, context));
    }
    return loss({context.shard, context.thread, worker.outputs, worker.result_gradients});
  }

  void Backward(size_t task, const Context& context) {
    if (!schedule.tasks[task].runs_backward) return;
    for (const ValueId id : schedule.tasks[task].cleared) ClearGradient(id, context);
    WithFrame(task, context,
              [](const Operation& operation, const Frame& frame) { operation.Backward(frame); });
  }

  void BackwardShard(size_t stage, const Context& context) {
    const std::vector<size_t>& tasks = schedule.stages[stage].sharded;
    std::for_each(tasks.rbegin(), tasks.rend(), [&](size_t task) { Backward(task, context); });
  }

  // All that follows the shards' backward pass through the last stage.
  void FinishBackward() {
    std::fill(shared_.data() + schedule.shared_gradients_start,
              shared_.data() + schedule.shared_bytes, std::byte{0});
    for (size_t stage = schedule.loss_stage + 1; stage-- > 0;) {
      if (stage < schedule.loss_stage) {
        ForEachShard(false, [&](const Context& context) { BackwardShard(stage, context); });
      }
      const Stage& work = schedule.stages[stage];
      pool.Run(std::ssize(work.gathered),
               [&](int64_t index, int) { Gather(work.gathered[index]); });
      std::for_each(work.shared.rbegin(), work.shared.rend(), [&](size_t task) {
        if (!schedule.tasks[task].reads_shard) Backward(task, {});
      });
    }
  }

  void Gather(ValueId id) const {
    const std::span<float> total = TotalGradient(id);
    for (int64_t part = 0; part < part_count_; ++part) {
      kernels_.add_multiple(1, GradientShare(id, {.part = Part(part), .is_shard = true}),
                            std::ssize(total), total.data());
    }
  }

  const kernels::TrainingKernels& kernels_;
  uint64_t max_memory_;
  AlignedBuffer shared_;
  std::map<ValueId, AlignedBuffer> next_state_;
  std::vector<std::vector<float>> summaries_;
  std::vector<Worker> workers_;

  std::span<const Shard> batch_;
  int64_t part_count_ = 0;
  // The parts, and then the shards' tensors.
  AlignedBuffer memory_;
};

Engine::Engine(const Graph& graph, std::span<const ValueId> trainable,
               std::span<const TensorView> example, const RunOptions& options)
    : impl_(std::make_unique<Impl>(graph, trainable, example, options)) {}
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

double Engine::Step(std::span<const Shard> batch, FunctionRef<double(const Outcome&)> loss) {
  return impl_->Run(batch, loss, /*trains=*/true);
}

double Engine::Evaluate(std::span<const Shard> batch, FunctionRef<double(const Outcome&)> measure) {
  return impl_->Run(batch, measure, /*trains=*/false);
}

std::span<const ValueId> Engine::variables() const { return impl_->variables; }

std::span<std::byte> Engine::bytes(ValueId variable) { return impl_->Variable(variable); }

std::span<float> Engine::values(ValueId variable) {
  return Result{&impl_->schedule.graph.values[variable].type, bytes(variable).data()}
      .values<float>();
}

std::span<float> Engine::gradient(ValueId trainable) const {
  return impl_->TotalGradient(trainable);
}

void Engine::Store(Graph& graph) const {
  for (const ValueId id : impl_->variables) {
    const std::span<const std::byte> held = impl_->Variable(id);
    graph.values[id].data = SharedBytes(std::vector(held.begin(), held.end()));
  }
}

uint64_t Engine::shard_bytes() const { return impl_->schedule.shard_bytes; }

ThreadPool& Engine::pool() { return impl_->pool; }

}  // namespace octavo::train
