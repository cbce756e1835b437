#include "quantize/bodies.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <set>
#include <span>
#include <utility>

#include "base/error.h"
#include "graph/bodies.h"
#include "ops/control/watch.h"
#include "ops/kinds.h"
#include "quantize/calibrate/calibrator.h"
#include "quantize/ladder/goal.h"
#include "quantize/measure/examination.h"
#include "quantize/method.h"
#include "quantize/targets/integer_form.h"

namespace octavo::quantize {
namespace {

// Each keeps samples of its own, so only this many are calibrated in one pass.
constexpr size_t kBodiesPerPass = 8;

// A turn often picks one row of a long sequence. The nodes that do so stay as they are, so that
// neither calibration nor the integer model goes through the whole sequence in every turn.
struct SplitBody {
  explicit SplitBody(const Graph& body) : inputs(body.inputs), outputs(body.outputs) {
    std::set<ValueId> early(inputs.begin(), inputs.end());
    std::set<ValueId> read;
    rest.name = body.name;
    rest.values = body.values;
    for (const Node& node : body.nodes) {
      const bool ready = std::ranges::all_of(node.inputs, [&](ValueId id) {
        return id == kAbsent || early.contains(id) ||
               (body.values[id].is_constant() && body.values[id].type.dtype != DataType::kFloat32);
      });
      const bool picks = node.op->moved_operands != 0;
      if (ready && node.bodies.empty() && (picks || Reals(body, node.outputs).empty())) {
        early.insert(node.outputs.begin(), node.outputs.end());
        head.push_back(node);
      } else {
        read.insert(node.inputs.begin(), node.inputs.end());
        rest.nodes.push_back(node);
      }
    }
    std::ranges::set_intersection(early, read, std::back_inserter(rest.inputs));
    std::ranges::set_difference(std::set(outputs.begin(), outputs.end()), early,
                                std::back_inserter(rest.outputs));
  }

  // The whole body, with `changed` in the place of the rest.
  Graph Joined(Graph changed) const {
    changed.nodes.insert(changed.nodes.begin(), head.begin(), head.end());
    changed.inputs = inputs;
    changed.outputs = outputs;
    return changed;
  }

  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Node> head;
  Graph rest;
};

struct BodyJob {
  size_t number = 0;
  // For messages.
  std::string place;
  // The control operator's name and kind.
  std::pair<std::string, std::string> owner;
  SplitBody parts;
  Recipe recipe;

  std::unique_ptr<Calibrator> calibrator;
  // Of the present turn.
  Sample inputs;
  std::string failure;

  // A body may meet values that a model's input could not have, such as an infinite first maximum.
  void Try(FunctionRef<void()> work) {
    try {
      if (failure.empty()) work();
    } catch (const Error& error) {
      failure = error.what();
    }
  }

  void Take(const TensorView& input) {
    inputs.emplace_back(input);
    if (inputs.size() < parts.rest.inputs.size()) return;
    Try([&] {
      if (!calibrator) {
        const Plan plan = MakePlan(parts.rest, recipe);
        calibrator =
            std::make_unique<Calibrator>(parts.rest, RequiredValues(parts.rest, plan), recipe.run);
      }
      calibrator->Add(ViewsOfSample(inputs));
    });
    inputs.clear();
  }
};

// A pattern that names a control operator stands for all the layers in it.
std::vector<LayerPrecision> RulesInside(const Graph& graph, const Node& node,
                                        std::vector<LayerPrecision> rules) {
  for (LayerPrecision& rule : rules) {
    if (MatchesNode(graph, node, rule.pattern)) rule.pattern = "*";
  }
  return rules;
}

Recipe RecipeForBody(const Graph& body, Recipe recipe) {
  recipe.io = IoType::kFloat;
  recipe.min_sqnr = recipe.min_agreement = std::nullopt;
  std::erase_if(recipe.precisions, [&](const LayerPrecision& rule) {
    return std::ranges::none_of(
        body.nodes, [&](const Node& node) { return MatchesNode(body, node, rule.pattern); });
  });
  return recipe;
}

void ListJobs(const Graph& graph, const std::string& around, const Recipe& recipe, size_t& count,
              std::deque<BodyJob>& jobs) {
  for (const Node& node : graph.nodes) {
    for (const auto& body : node.bodies) {
      Recipe inside = recipe;
      inside.precisions = RulesInside(graph, node, recipe.precisions);
      const std::string place = around + Describe(graph, node, *body);
      if (std::ranges::any_of(body->nodes, SumsProducts)) {
        const SplitBody parts(*body);
        jobs.push_back({count,
                        place,
                        {NodeName(graph, node), node.op_name},
                        parts,
                        RecipeForBody(parts.rest, inside)});
      }
      ListJobs(*body, place + ": ", inside, ++count, jobs);
    }
  }
}

// Calls `change` with each body at any depth and its number, before those inside it.
void ChangeEveryBody(Graph& graph, size_t& count, FunctionRef<void(size_t, Graph&)> change) {
  ChangeBodies(graph, [&](Graph& body) {
    change(count++, body);
    ChangeEveryBody(body, count, change);
  });
}

// Runs the model, and shows each job what its body is given.
void FeedJobs(Graph graph, std::span<const Sample> samples, const std::vector<BodyJob*>& jobs,
              RunOptions run) {
  size_t count = 0;
  ChangeEveryBody(graph, count, [&](size_t number, Graph& body) {
    const auto job = std::ranges::find(jobs, number, &BodyJob::number);
    if (job == jobs.end()) return;
    Graph watched = (*job)->parts.rest;
    std::vector<Node> watches;
    for (const ValueId id : watched.inputs) {
      const ops::Watch watch{static_cast<size_t>(job - jobs.begin())};
      watches.push_back(MakeNode(ops::kWatch, watch, {id}, {}));
    }
    watched.nodes.insert(watched.nodes.begin(), watches.begin(), watches.end());
    body = (*job)->parts.Joined(std::move(watched));
  });
  // No result may depend on the number of threads.
  run.threads = 1;
  Runner runner(std::move(graph), run);
  for (const Sample& sample : samples) {
    runner.ResetState();
    runner.Run(ViewsOfSample(sample),
               [&](size_t tag, const TensorView& input) { jobs[tag]->Take(input); });
  }
}

void FinishJob(BodyJob& job, IntegerBodies& bodies) {
  if (!job.calibrator && job.failure.empty()) job.failure = "no sample makes it run";
  job.Try([&] {
    Draft draft = MakeDraft(job.parts.rest, job.calibrator->TakeStatistics(), job.recipe);
    if (std::ranges::count(draft.plan.types, DataType::kFloat32) == std::ssize(draft.plan.types)) {
      return;
    }
    std::ranges::move(draft.raised, std::back_inserter(bodies.raised));
    bodies.graphs[job.number] = job.parts.Joined(IntegerGraph(draft));
    for (const size_t index : draft.plan.float_layers) {
      const Node& node = draft.graph.nodes[index];
      bodies.float_layers.push_back({NodeName(draft.graph, node), node.op_name});
    }
  });
  job.calibrator.reset();
  if (!job.failure.empty()) {
    bodies.warnings.push_back(Format("{} stays float: {}", job.place, job.failure));
  }
}

// Adds the control operators whose bodies became integer to `owners`.
IntegerBodies QuantizeAllBodies(const Graph& graph, std::span<const Sample> samples,
                                const Recipe& recipe,
                                std::set<std::pair<std::string, std::string>>& owners) {
  std::deque<BodyJob> jobs;
  size_t count = 0;
  ListJobs(graph, "", recipe, count, jobs);
  IntegerBodies bodies;
  for (size_t first = 0; first < jobs.size(); first += kBodiesPerPass) {
    std::vector<BodyJob*> pass;
    while (pass.size() < std::min(kBodiesPerPass, jobs.size() - first)) {
      pass.push_back(&jobs[first + pass.size()]);
    }
    FeedJobs(graph, samples, pass, recipe.run);
    for (BodyJob* job : pass) {
      FinishJob(*job, bodies);
      if (bodies.graphs.contains(job->number)) owners.insert(job->owner);
    }
  }
  return bodies;
}

}  // namespace

IntegerBodies QuantizeBodies(const Draft& draft, const Recipe& recipe) {
  const Goal goal(recipe);
  std::set<std::pair<std::string, std::string>> owners;
  const std::span<const Sample> samples = draft.fitting_samples();
  IntegerBodies bodies = QuantizeAllBodies(draft.graph, samples, recipe, owners);
  if (!goal.raises || bodies.graphs.empty()) return bodies;
  const Examination examination(draft.graph, draft.judging_samples(), recipe.run);
  const auto meets_goal = [&](const IntegerBodies& tried) {
    return goal.IsMet(examination.Grade(WithBodies(IntegerGraph(draft), tried)).fidelity);
  };
  if (meets_goal(bodies)) return bodies;

  Recipe wide = recipe;
  wide.weights = WeightType::kInt8;
  wide.activations = ActivationType::kInt16;
  if (draft.plan.target->allows_int16)
    bodies = QuantizeAllBodies(draft.graph, samples, wide, owners);
  const bool suffices = meets_goal(bodies);
  if (!suffices) bodies = {};
  for (const auto& [name, op] : owners) {
    bodies.raised.push_back({name, op, suffices ? Precision::kInt16 : Precision::kFloat});
  }
  return bodies;
}

Graph WithBodies(Graph graph, const IntegerBodies& bodies) {
  size_t count = 0;
  ChangeEveryBody(graph, count, [&](size_t number, Graph& body) {
    if (bodies.graphs.contains(number)) body = bodies.graphs.at(number);
  });
  return graph;
}

}  // namespace octavo::quantize
