#include "train/schedule.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/spelling.h"
#include "gradients/rules/rules.h"
#include "ops/op.h"
#include "runtime/arena.h"
#include "train/rewrite/gradients.h"

namespace octavo::train {
namespace {

template <class Predicate>
bool AnyPresent(const std::vector<ValueId>& ids, const Predicate& predicate) {
  return std::ranges::any_of(ids,
                             [&](ValueId id) -> bool { return id != kAbsent && predicate(id); });
}

uint64_t TakeLines(uint64_t& end, uint64_t bytes) {
  return std::exchange(end, end + RoundUp(bytes, kCacheLine));
}

class Scheduler {
 public:
  Scheduler(Schedule& schedule, std::span<const ValueId> trainable)
      : schedule_(schedule),
        graph_(schedule.graph),
        places_(schedule.places),
        trainable_(trainable),
        has_gradient_(graph_.values.size()),
        stage_of_(graph_.values.size()) {
    places_.resize(graph_.values.size());
  }

  void MakeTasks(const kernels::KernelSet& kernels) {
    const auto is_state = [&](ValueId id) { return graph_.values[id].is_state; };
    const auto is_empty = [&](ValueId id) { return BytesOf(id) == 0; };
    std::vector<bool> needed(graph_.values.size());
    for (const ValueId id : graph_.outputs) needed[id] = true;
    for (size_t index = graph_.nodes.size(); index-- > 0;) {
      const Node& node = graph_.nodes[index];
      const bool keeps_state = AnyPresent(node.inputs, is_state);
      if (!keeps_state &&
          !AnyPresent(node.outputs, [&](ValueId id) { return needed[id] && !is_empty(id); })) {
        continue;
      }
      for (const ValueId id : node.inputs) {
        if (id != kAbsent) needed[id] = true;
      }
      const gradients::Rule* rule = RuleFor(node);
      if (rule == nullptr && keeps_state) FailWithoutGradient(node);
      const auto make = rule == nullptr ? gradients::Make<gradients::Operation> : rule->make;
      schedule_.tasks.push_back({&node, InContext([&] { return Describe(graph_, node); },
                                                  [&] {
                                                    return make({graph_, node, kernels});
                                                  })});
    }
    std::reverse(schedule_.tasks.begin(), schedule_.tasks.end());
  }

  // A tensor has a gradient if it lies on a path from a trainable value to an output.
  void TraceGradients() {
    std::vector<bool> varies(graph_.values.size());
    for (const ValueId id : trainable_) varies[id] = true;
    for (Task& task : schedule_.tasks) {
      const Node& node = *task.node;
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        const bool opaque = slot < 32 && (task.operation->opaque_operands >> slot & 1) != 0;
        task.passes_gradient.push_back(node.has_input(slot) && varies[node.inputs[slot]] &&
                                       !opaque);
      }
      task.runs_backward = std::ranges::count(task.passes_gradient, true) > 0;
      for (const ValueId id : node.outputs) {
        varies[id] = task.runs_backward && graph_.values[id].type.dtype == DataType::kFloat32 &&
                     BytesOf(id) > 0;
      }
    }

    for (const ValueId id : trainable_) has_gradient_[id] = true;
    for (const ValueId id : graph_.outputs) has_gradient_[id] = varies[id];
    for (size_t index = schedule_.tasks.size(); index-- > 0;) {
      Task& task = schedule_.tasks[index];
      const Node& node = *task.node;
      task.runs_backward = AnyPresent(node.outputs, [&](ValueId id) { return has_gradient_[id]; });
      if (task.runs_backward && RuleFor(node) == nullptr) FailWithoutGradient(node);
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        task.passes_gradient[slot] = task.passes_gradient[slot] && task.runs_backward;
        if (task.passes_gradient[slot]) has_gradient_[node.inputs[slot]] = true;
      }
    }
  }

  // Each task runs as early as it can.
  void FormStages() {
    for (const ValueId id : graph_.inputs) places_[id].in_shard = !graph_.values[id].is_constant();
    for (size_t index = 0; index < schedule_.tasks.size(); ++index) {
      Task& task = schedule_.tasks[index];
      size_t stage = 0;
      for (const ValueId id : task.node->inputs) {
        if (id == kAbsent) continue;
        stage = std::max(stage, stage_of_[id]);
        task.reads_shard = task.reads_shard || places_[id].in_shard;
      }
      const bool shared = !task.reads_shard || task.operation->summary_size > 0;
      if (task.reads_shard) {
        StageAt(stage).sharded.push_back(index);
        schedule_.loss_stage = std::max(schedule_.loss_stage, stage);
        if (shared) ++stage;
      }
      if (shared) StageAt(stage).shared.push_back(index);
      for (const ValueId id : task.node->outputs) {
        stage_of_[id] = stage;
        places_[id].in_shard = !shared;
      }
    }
    for (const ValueId id : graph_.outputs) {
      schedule_.loss_stage = std::max(schedule_.loss_stage, stage_of_[id]);
    }
    StageAt(schedule_.loss_stage);
  }

  // All are kept for the backward pass.
  void PlaceTensors() {
    const auto place = [&](ValueId id) {
      places_[id].data = TakeLines(
          places_[id].in_shard ? schedule_.shard_bytes : schedule_.shared_bytes, BytesOf(id));
    };
    for (const ValueId id : trainable_) place(id);
    for (size_t id = 0; id < places_.size(); ++id) {
      if (graph_.values[id].is_state) place(id);
    }
    for (const Task& task : schedule_.tasks) std::ranges::for_each(task.node->outputs, place);
    schedule_.shared_gradients_start = schedule_.shared_bytes;
    for (size_t id = 0; id < places_.size(); ++id) {
      if (!has_gradient_[id] || places_[id].in_shard) continue;
      places_[id].gradient = TakeLines(schedule_.shared_bytes, BytesOf(id));
    }
  }

  // A shard's gradients reuse one another's memory, which then stays in the cache.
  void PlaceShardGradients() {
    ArenaPlanner arena;
    const uint64_t start = schedule_.shard_bytes;
    // Returns whether the tensor is a shard's, and has had no gradient so far.
    const auto open = [&](ValueId id) {
      Place& place = places_[id];
      if (place.in_shard && !place.gradient) {
        place.gradient = start + arena.Take(BytesOf(id));
        return true;
      }
      if (!place.in_shard && !place.partial_gradient) {
        place.partial_gradient = TakeLines(schedule_.part_bytes, BytesOf(id));
        schedule_.stages[stage_of_[id]].gathered.push_back(id);
      }
      return false;
    };
    for (const ValueId id : graph_.outputs) {
      if (has_gradient_[id]) open(id);
    }
    for (size_t stage = schedule_.loss_stage + 1; stage-- > 0;) {
      const std::vector<size_t>& order = schedule_.stages[stage].sharded;
      for (size_t position = order.size(); position-- > 0;) {
        Task& task = schedule_.tasks[order[position]];
        for (size_t slot = 0; slot < task.passes_gradient.size(); ++slot) {
          const ValueId id = task.node->inputs[slot];
          if (task.passes_gradient[slot] && open(id)) task.cleared.push_back(id);
        }
        for (const ValueId id : task.node->outputs) {
          const Place& place = places_[id];
          if (place.in_shard && place.gradient) arena.Release(*place.gradient - start, BytesOf(id));
        }
      }
    }
    schedule_.shard_bytes += arena.size();
  }

 private:
  uint64_t BytesOf(ValueId id) const { return graph_.values[id].type.byte_size(); }

  const gradients::Rule* RuleFor(const Node& node) const {
    if (!gradients::RuleApplies(graph_, node)) return nullptr;
    const auto own = std::ranges::find(RewriteRules(), node.op, &gradients::Rule::op);
    return own != RewriteRules().end() ? &*own : gradients::FindRule(*node.op);
  }

  Stage& StageAt(size_t index) {
    if (index >= schedule_.stages.size()) schedule_.stages.resize(index + 1);
    return schedule_.stages[index];
  }

  [[noreturn]] void FailWithoutGradient(const Node& node) const {
    Fail("{} has no gradient, so the model cannot be trained. {} needs none",
         Describe(graph_, node), OperationName("quantize"));
  }

  Schedule& schedule_;
  const Graph& graph_;
  std::vector<Place>& places_;
  std::span<const ValueId> trainable_;
  std::vector<bool> has_gradient_;
  std::vector<size_t> stage_of_;
};

}  // namespace

Schedule::Schedule(Graph specialized, std::span<const ValueId> trainable,
                   const kernels::KernelSet& kernels)
    : graph(std::move(specialized)) {
  gradients::AddTransposedWeights(graph);
  Scheduler scheduler(*this, trainable);
  scheduler.MakeTasks(kernels);
  scheduler.TraceGradients();
  scheduler.FormStages();
  scheduler.PlaceTensors();
  scheduler.PlaceShardGradients();
}

}  // namespace octavo::train
