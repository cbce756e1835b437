// Stored statistics and checkpoints, read back after the graph has changed as passes may change it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>
#include <random>

#include "base/file.h"
#include "model/model_access.h"
#include "octavo/calibration.h"
#include "octavo/error.h"
#include "octavo/finetune.h"
#include "ops/movement/reshape.h"
#include "ops/op.h"
#include "passes/prune.h"
#include "quantize/calibrate/calibrator.h"
#include "quantize/calibrate/recording.h"
#include "quantize/post_training.h"
#include "train/checkpoint_fit.h"

namespace octavo {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;
using Bytes = std::vector<std::byte>;

constexpr int64_t kCalibrated = 4000;
constexpr int64_t kTrained = 300;

std::filesystem::path Fixture(const std::string& name) {
  return std::filesystem::path(OCTAVO_SOURCE_DIR) / "tests/stored" / name;
}

Bytes Content(const std::filesystem::path& path) {
  Bytes bytes(std::filesystem::file_size(path));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  return bytes;
}

Bytes Stored(int version, const std::string& extension) {
  return Content(Fixture("version_" + std::to_string(version) + extension));
}

// Those of record.py.
class Samples : public SampleStream {
 public:
  explicit Samples(int64_t end, int64_t first = 0) : next_(first), end_(end) {}

  std::optional<std::vector<Tensor>> Next() override {
    if (next_ == end_) return std::nullopt;
    Tensor sample(DataType::kFloat32, {1, 4});
    int64_t index = 4 * next_++;
    for (const float divisor : {1.0F, 1.0F, 2.0F, 32.0F}) {
      const int64_t number = (index * index * 7919 % 10007 - 5003) * (index * 613 % 1009 - 504);
      sample.values<float>()[index++ % 4] = static_cast<float>(number) / 0x1p20F / divisor;
    }
    return std::vector{sample};
  }

 private:
  int64_t next_;
  int64_t end_;
};

std::vector<int64_t> Quadrants() {
  std::vector<int64_t> labels;
  Samples samples(kTrained);
  while (const auto sample = samples.Next()) {
    const std::span<const float> x = sample->front().values<float>();
    labels.push_back((x[0] > 0 ? 1 : 0) + (x[1] > 0 ? 2 : 0));
  }
  return labels;
}

Model Branches() { return Model::Load(Fixture("branches.onnx")); }

// The same source, as another release might read it.
Model Changed(const Model& model, FunctionRef<void(Graph&)> change) {
  Module module = ModelAccess::Unwrap(model);
  change(module.graphs[0]);
  return ModelAccess::WrapAsRead(module, module.source_hash);
}

Node& Producer(Graph& graph, const std::string& name) {
  const auto node = std::ranges::find(
      graph.nodes, name, [&](const Node& each) { return graph.values[each.outputs[0]].name; });
  return graph.nodes.at(node - graph.nodes.begin());
}

// Gives the values other numbers, among some that are unused, and the nodes another order.
Model Shuffled(const Model& model, int seed) {
  return Changed(model, [&](Graph& graph) {
    std::mt19937 random(seed);
    graph.values.resize(graph.values.size() + seed);
    std::vector<ValueId> ids(graph.values.size());
    std::iota(ids.begin(), ids.end(), 0);
    std::ranges::shuffle(ids, random);
    const std::vector<Value> values = graph.values;
    for (size_t id = 0; id < ids.size(); ++id) graph.values[ids[id]] = values[id];
    const auto renumber = [&](std::vector<ValueId>& list) {
      for (ValueId& id : list) id = id == kAbsent ? id : ids[id];
    };
    renumber(graph.inputs);
    renumber(graph.outputs);
    for (Node& node : graph.nodes) {
      renumber(node.inputs);
      renumber(node.outputs);
    }
    for (int tries = 0; tries < 1000; ++tries) {
      Node* pair = &graph.nodes[random() % (graph.nodes.size() - 1)];
      if (std::ranges::count(pair[1].inputs, pair[0].outputs[0]) == 0) std::swap(pair[0], pair[1]);
    }
  });
}

Model Named(const Model& model, const std::string& name) {
  return Changed(model, [&](Graph& graph) {
    for (Value& value : graph.values) value.name = name;
  });
}

Model WithoutNegations(const Model& model) {
  return Changed(model, [](Graph& graph) {
    std::ranges::replace(Producer(graph, "both").inputs, Producer(graph, "again").outputs[0],
                         Producer(graph, "right").outputs[0]);
    PruneNodes(graph);
  });
}

// The negation in between is computed on rows of half the length, under the same name.
Model WithOtherChannels(const Model& model) {
  return Changed(model, [](Graph& graph) {
    Node& negation = Producer(graph, "negated");
    const ValueId operand = negation.inputs[0];
    const ValueId result = negation.outputs[0];
    negation.inputs[0] = graph.Add({.name = "halves", .type = {DataType::kFloat32, {2, 4}}});
    negation.outputs[0] = graph.Add({.name = "negated", .type = {DataType::kFloat32, {2, 4}}});
    const auto reshape = [](ValueId from, int64_t width, ValueId to) {
      return MakeNode(ops::kReshape, ops::Reshape{std::vector<int64_t>{-1, width}}, {from}, {to});
    };
    const Node before = reshape(operand, 4, negation.inputs[0]);
    const Node after = reshape(negation.outputs[0], 8, result);
    const auto place = graph.nodes.begin() + (&negation - graph.nodes.data());
    graph.nodes.insert(graph.nodes.insert(place, before) + 2, after);
  });
}

// Negates the output twice, which makes a tensor that was never recorded and takes its name.
Model WithANewTensor(const Model& model) {
  return Changed(model, [](Graph& graph) {
    Node negation = Producer(graph, "negated");
    for (int twice = 0; twice < 2; ++twice) {
      negation.inputs = graph.outputs;
      negation.outputs = graph.outputs = {graph.Add(Value(graph.values[graph.outputs[0]]))};
      graph.nodes.push_back(negation);
    }
  });
}

Calibration Gathered(const Model& model, int64_t end = kCalibrated, int64_t first = 0) {
  Samples samples(end, first);
  return Calibration::Gather(model, samples);
}

// How many tensors get other ranges from the stored statistics than from all the samples. Those
// must have the ranges of the kept samples, or if `stretched` the right range as a whole.
int CountInexact(const Model& model, const Bytes& stored, bool stretched = false) {
  Samples samples(kCalibrated);
  const Calibrated all = Calibrate(model, samples, quantize::Recipe({}));
  const quantize::Recording recording = quantize::ParseStatistics(stored).parts.at(0);
  std::vector<quantize::Sample> kept;
  for (const auto& [hash, sample] : recording.statistics.kept) kept.push_back(sample);
  const quantize::Statistics seen = quantize::StatisticsOn(all.graph, kept, {});
  const quantize::Statistics recalled{
      quantize::Recall(recording, *ModelAccess::Unwrap(model).source_hash, all.graph, seen, {})
          .value()};
  EXPECT_EQ(recalled.samples(), kCalibrated);

  int inexact = 0;
  for (const ValueId id : quantize::RecordedValues(all.graph)) {
    const quantize::ChannelRanges found = recalled.Extremes()[id];
    const auto alike = [](const quantize::Range& a, const quantize::Range& b) {
      return std::abs(a.lowest - b.lowest) + std::abs(a.highest - b.highest) < 1e-4;
    };
    if (std::ranges::equal(found, all.statistics.Extremes()[id], alike)) continue;
    ++inexact;
    EXPECT_TRUE(stretched ? alike(Whole(found), Whole(all.statistics.Extremes()[id]))
                          : std::ranges::equal(found, seen.Extremes()[id], alike))
        << all.graph.values[id].name;
  }
  return inexact;
}

FinetuneResult Trained(const Model& model, const std::optional<Bytes>& checkpoint,
                       Bytes* written = nullptr) {
  FinetuneOptions options{
      .quantize = {.weights = WeightType::kInt4},
      .epochs = 30,
      .learning_rate = 0.02,
      .freeze_bn_delay = 20,
      .labels = Quadrants(),
      .checkpoint = ::testing::TempDir() + "octavo_" + std::to_string(getpid()) + ".ckpt"};
  std::filesystem::remove(options.checkpoint);
  if (checkpoint) WriteFile(options.checkpoint, *checkpoint);
  Dataset samples(std::make_unique<Samples>(kTrained), model.inputs());
  FinetuneResult result = Finetune(model, samples, options);
  if (written != nullptr) *written = Content(options.checkpoint);
  std::filesystem::remove(options.checkpoint);
  return result;
}

// The parameter is the format's version.
class StoredFile : public ::testing::TestWithParam<int> {
 public:
  const Model model = Branches();
  const Bytes statistics = Stored(GetParam(), ".calibration");
  const Bytes checkpoint = Stored(GetParam(), ".ckpt");
};
INSTANTIATE_TEST_SUITE_P(Version, StoredFile, ::testing::Values(1, 2));

TEST_P(StoredFile, RangesSurviveOtherNumbersNamesAndOrders) {
  for (int seed = 0; seed < 4; ++seed) {
    EXPECT_EQ(CountInexact(Shuffled(model, seed), statistics), 0);
    EXPECT_EQ(CountInexact(Shuffled(Named(model, "left"), seed), statistics), 0);
    EXPECT_EQ(CountInexact(Shuffled(WithoutNegations(model), seed), statistics), 0);
  }
}

TEST_P(StoredFile, ANewTensorGetsTheRangeOfTheKeptSamples) {
  EXPECT_EQ(CountInexact(Shuffled(WithANewTensor(model), 1), statistics), 1);
}

TEST_P(StoredFile, AnotherChannelAxisKeepsTheWholeRange) {
  EXPECT_EQ(CountInexact(Shuffled(WithOtherChannels(model), 1), statistics, true), 2);
}

TEST_P(StoredFile, StatisticsMergeWithThoseOfAnotherGraph) {
  const Model later = Shuffled(WithoutNegations(model), 2);
  const Calibration merged = Calibration::FromBytes(
      Calibration::FromBytes(statistics).Merge(Gathered(later, 5000, kCalibrated)).ToBytes());
  const QuantizeResult found = Quantize(later, merged, {.effort = Effort::kFast});
  EXPECT_EQ(found.samples, 5000);
  EXPECT_THAT(found.warnings, Not(Contains(HasSubstr("kept"))));
  const Model expected = Quantize(later, Gathered(later, 5000), {.effort = Effort::kFast}).model;
  const std::vector<Value>& values = ModelAccess::Unwrap(expected).graphs[0].values;
  for (size_t id = 0; id < values.size(); ++id) {
    EXPECT_THAT(
        ModelAccess::Unwrap(found.model).graphs[0].values.at(id).type.quantization.scales,
        ::testing::Pointwise(::testing::FloatNear(1e-6F), values[id].type.quantization.scales));
  }
}

TEST_P(StoredFile, ARunResumesOnAnotherGraph) {
  // The one epoch that is left could not learn this much.
  const FinetuneResult resumed = Trained(model, checkpoint);
  EXPECT_GT(resumed.after.top1.value(), resumed.before.top1.value() + 0.25);
  const double expected = resumed.after.sqnr_db;
  for (int seed = 0; seed < 4; ++seed) {
    for (const Model& changed :
         {model, Named(model, ""), WithoutNegations(model), WithANewTensor(model)}) {
      Bytes written;
      const FinetuneResult result = Trained(Shuffled(changed, seed), checkpoint, &written);
      EXPECT_EQ(result.resumed_steps, result.steps / 30 * 29);
      EXPECT_NEAR(result.after.sqnr_db, expected, 0.05);
      EXPECT_NEAR(Trained(model, written).after.sqnr_db, expected, 0.05);
    }
  }
}

TEST_P(StoredFile, OtherWeightsAreAnotherModel) {
  Module module = ModelAccess::Unwrap(model);
  Graph& graph = module.graphs[0];
  Value& weights = graph.values[Producer(graph, "y").inputs[1]];
  std::vector<float> others(weights.values<float>().begin(), weights.values<float>().end());
  for (float& weight : others) weight = -weight;
  weights.data = SharedBytes(others);
  const Model other = ModelAccess::Wrap(module);
  EXPECT_THAT(Quantize(other, Calibration::FromBytes(statistics)).warnings,
              Contains(HasSubstr("another model")));
  EXPECT_THAT([&] { Trained(other, checkpoint); },
              ThrowsMessage<Error>(HasSubstr("another model")));
}

TEST_P(StoredFile, AFileThatIsCutShortIsRefused) {
  for (size_t size = 8; size < checkpoint.size(); size += 7) {
    EXPECT_THAT([&] { train::ReadCheckpoint(std::span(checkpoint).first(size)); },
                ThrowsMessage<Error>(HasSubstr("cut short")));
  }
  for (size_t size = 8; size < statistics.size(); size += 97) {
    EXPECT_THAT([&] { Calibration::FromBytes(std::span(statistics).first(size)); },
                ThrowsMessage<Error>(HasSubstr("cut short")));
  }
}

TEST(StoredFiles, RangesWithoutNamesFindTheirTensors) {
  const Model model = Named(Branches(), "");
  EXPECT_EQ(CountInexact(Shuffled(model, 3), Gathered(Shuffled(model, 1)).ToBytes()), 0);
}

TEST(StoredFiles, WeightsFollowAnotherLayout) {
  // Two rows of 16 pixels with 3 channels, which were stored with the channels first.
  std::mt19937 random(0);
  std::vector<float> present(96);
  std::vector<float> saved(96);
  for (size_t index = 0; index < present.size(); ++index) {
    present[index] = std::normal_distribution<float>()(random);
    saved[index / 48 * 48 + index % 3 * 16 + index % 48 / 3] = 2 * present[index];
  }
  const auto layer = [](const std::vector<float>& weights) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(weights));
    const train::SavedVariable variable{{bytes.begin(), bytes.end()}, {}, weights};
    return std::vector<train::VariableGroup>{{.variables = {variable}, .shape = {2, 48}}};
  };
  const train::SavedVariable found =
      train::FitVariables(layer(saved), layer(present), false)[0].variables[0];
  for (float& weight : present) weight *= 2;
  EXPECT_THAT(found.floats(), ::testing::ElementsAreArray(present));
  EXPECT_EQ(found.averages, present);
}

void ExpectAnyDamageRefused(Bytes file, FunctionRef<void(const Bytes&)> read) {
  read(file);
  for (size_t bit = 0; bit < 8 * file.size(); ++bit) {
    file[bit / 8] ^= std::byte{1} << bit % 8;
    EXPECT_THROW(read(file), Error) << "bit " << bit;
    file[bit / 8] ^= std::byte{1} << bit % 8;
  }
  file[8] = std::byte{1};
  EXPECT_THAT([&] { read(file); }, ThrowsMessage<Error>(HasSubstr("damaged")));
  file[8] = file.back() = std::byte{3};
  EXPECT_THAT([&] { read(file); }, ThrowsMessage<Error>(HasSubstr("version 3")));
}

TEST(StoredFiles, AnyFlippedBitIsRefused) {
  ExpectAnyDamageRefused(Gathered(Branches(), 2).ToBytes(),
                         [](const Bytes& file) { Calibration::FromBytes(file); });
  ExpectAnyDamageRefused(Stored(2, ".ckpt"),
                         [](const Bytes& file) { train::ReadCheckpoint(file); });
}

}  // namespace
}  // namespace octavo
