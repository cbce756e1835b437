#include "train/checkpoint.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/spelling.h"
#include "base/stored_file.h"

namespace octavo::train {
namespace {

constexpr std::string_view kStartAnew = "Delete it, or name another file, to start anew";
constexpr StoredFormat kCheckpointFormat = {
    "OCTTRAIN", 2,
    "the checkpoint is damaged or cut short. Delete it, or name another file, to start anew"};

Checkpoint ReadVersion1(StoredReader& reader) {
  using Bytes = std::vector<std::byte>;
  reader.Require(reader.Get<uint32_t>() == 0);
  const auto checksum = reader.Get<uint64_t>();
  reader.Require(checksum == HashAsVersion1(reader.rest(), 0));
  // A hash of that release's own graph, which no other can compute.
  reader.Get<uint64_t>();
  Checkpoint checkpoint{.identity = {.version = 1, .data = reader.Get<uint64_t>()}};
  checkpoint.step = reader.Get<int64_t>();
  checkpoint.kept_epoch = reader.Get<int64_t>();
  checkpoint.loss = reader.Get<double>();
  const auto sizes = reader.Get<std::array<uint64_t, 4>>();
  checkpoint.identity.options = reader.GetElements<std::string>(sizes[0]);
  checkpoint.unlabelled = {reader.GetElements<Bytes>(sizes[1]), reader.GetElements<Bytes>(sizes[2]),
                           reader.GetElements<Bytes>(sizes[3])};
  reader.Require(sizes[3] == (checkpoint.kept_epoch > 0 ? sizes[1] : 0));
  return checkpoint;
}

VariableGroup ReadVariableGroup(StoredReader& reader, bool has_kept) {
  VariableGroup group{reader.Get<VariableGroup::Kind>(), reader.GetList<std::string>()};
  group.variables.resize(reader.GetLength(3 * sizeof(uint64_t)));
  reader.Require(group.kind <= VariableGroup::Kind::kStepCount && !group.variables.empty());
  for (SavedVariable& variable : group.variables) {
    variable = {reader.GetList<std::vector<std::byte>>(), reader.GetList<std::vector<std::byte>>(),
                reader.GetList<std::vector<float>>()};
    reader.Require(variable.kept.size() == (has_kept ? variable.value.size() : 0));
  }
  return group;
}

Checkpoint ReadVersion2(StoredReader& reader) {
  Checkpoint checkpoint{.identity = {reader.Get<uint32_t>(), reader.Get<uint64_t>(),
                                     reader.Get<uint64_t>(), reader.GetList<std::string>()},
                        .step = reader.Get<int64_t>(),
                        .loss = reader.Get<double>(),
                        .kept_epoch = reader.Get<int64_t>(),
                        .start = reader.Get<uint64_t>()};
  reader.Require(checkpoint.identity.version >= 1 &&
                 checkpoint.identity.version <= RunIdentity().version);
  for (size_t left = reader.GetLength(); left > 0; --left) {
    checkpoint.groups.push_back(ReadVariableGroup(reader, checkpoint.kept_epoch > 0));
  }
  return checkpoint;
}

// RunIdentity::options, in the reader's terms.
std::string SpellOptions(std::string_view stored) {
  std::string text;
  while (stored.starts_with("--")) {
    const std::string_view option = stored.substr(2, stored.find(" --") - 2);
    const size_t gap = std::min(option.find(' '), option.size());
    std::string name = Escaped(option.substr(0, gap));
    std::ranges::replace(name, '-', '_');
    text += (text.empty() ? "" : " ") +
            OptionName(name, Escaped(option.substr(std::min(gap + 1, option.size()))));
    stored.remove_prefix(std::min(option.size() + 3, stored.size()));
  }
  return text + Escaped(stored);
}

}  // namespace

std::vector<std::byte> WriteCheckpoint(const Checkpoint& checkpoint) {
  StoredWriter writer(kCheckpointFormat);
  writer.Put(checkpoint.identity.version);
  writer.Put(checkpoint.identity.model);
  writer.Put(checkpoint.identity.data);
  writer.PutList(checkpoint.identity.options);
  writer.Put(checkpoint.step);
  writer.Put(checkpoint.loss);
  writer.Put(checkpoint.kept_epoch);
  writer.Put(checkpoint.start);
  writer.Put<uint64_t>(checkpoint.groups.size());
  for (const VariableGroup& group : checkpoint.groups) {
    writer.Put(group.kind);
    writer.PutList(group.name);
    writer.Put<uint64_t>(group.variables.size());
    for (const SavedVariable& variable : group.variables) {
      writer.PutList(variable.value);
      writer.PutList(variable.kept);
      writer.PutList(variable.averages);
    }
  }
  return std::move(writer).Finish();
}

Checkpoint ReadCheckpoint(std::span<const std::byte> bytes) {
  StoredReader reader(bytes, kCheckpointFormat);
  if (!reader.HasMagic())
    Fail("this is not a checkpoint of {}; name another file", OperationName("finetune"));
  const uint32_t version = reader.OpenVersion();
  if (version != 1 && version != kCheckpointFormat.version) {
    Fail("the checkpoint has version {}, but this Octavo reads up to version {}", version,
         kCheckpointFormat.version);
  }
  Checkpoint checkpoint = version == 1 ? ReadVersion1(reader) : ReadVersion2(reader);
  reader.Require(reader.rest().empty() && checkpoint.step >= 0 && checkpoint.kept_epoch >= 0 &&
                 std::isfinite(checkpoint.loss));
  return checkpoint;
}

void RequireSameRun(const RunIdentity& saved, const RunIdentity& present) {
  if (saved.model != 0 && saved.model != present.model) FailForAnotherModel();
  if (saved.data != present.data) {
    Fail(
        "the checkpoint is for other samples or labels, or for samples prepared in another way. {}",
        kStartAnew);
  }
  if (saved.options != present.options) {
    Fail("the checkpoint is for other options. {}\n  then: {}\n  now:  {}", kStartAnew,
         SpellOptions(saved.options), SpellOptions(present.options));
  }
}

void FailForAnotherModel() { Fail("the checkpoint is for another model. {}", kStartAnew); }

void FailForOtherVariables() {
  Fail("the checkpoint does not fit this run's variables. {}", kStartAnew);
}

uint64_t HashAsVersion1(std::span<const std::byte> bytes, uint64_t seed) {
  uint64_t hash = seed;
  const auto mix = [&](uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 29;
  };
  for (size_t start = 0; start < bytes.size(); start += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[start], std::min(sizeof(word), bytes.size() - start));
    mix(word);
  }
  mix(bytes.size());
  return hash;
}

}  // namespace octavo::train
