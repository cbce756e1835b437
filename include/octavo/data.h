#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "octavo/export.h"
#include "octavo/tensor.h"

namespace octavo {

namespace data {
class Batcher;
}

// Samples for a model, read one at a time so that they need not fit in memory.
class OCTAVO_API SampleStream {
 public:
  virtual ~SampleStream() = default;

  // One tensor for each model input, with a type and shape that the model takes, or nothing once
  // the samples have run out.
  virtual std::optional<std::vector<Tensor>> Next() = 0;

  // How many samples there are in all, where that is known beforehand.
  virtual std::optional<int64_t> size() const { return std::nullopt; }
};

// Called on the caller's thread as long work advances. `total` is 0 where it is not known.
// Throwing from it stops the work.
using Progress = std::function<void(std::string_view stage, int64_t done, int64_t total)>;

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;
};

// How data is prepared for a model, in the order of the steps.
struct DataOptions {
  // At most this many: the first of an array or a stream, or an even spread of a folder's images.
  std::optional<int64_t> samples;
  // To this size, or until the shorter side has this length.
  std::variant<std::monostate, ImageSize, int64_t> resize;
  // Keeps the centre: this size, or this fraction of each side. After `resize`, the default is the
  // input's size. What is left is then resized to the input's size.
  std::variant<std::monostate, ImageSize, double> crop;
  // The model takes blue first.
  bool bgr = false;
  // Each value x becomes (x - mean) / std. Give one number, or one for each of the model's
  // channels.
  std::vector<float> mean;
  std::vector<float> std;
  // Changes both steps that resize: the image keeps its aspect, and lies centred on grey 114. One
  // number for `resize` then means a square, and nothing is cropped by default.
  bool letterbox = false;
};

// Data as people keep it, adapted to a model's inputs: docs/data.md has the rules. If the model
// fixes a batch size, each step of the stream is one batch, and the last is filled by repetition.
class OCTAVO_API Dataset final : public SampleStream {
 public:
  // A folder of images, or a .npy, .npz or IDX file.
  Dataset(const std::filesystem::path& path, std::span<const TensorInfo> inputs,
          const DataOptions& options = {});
  // The caller's own samples, which need not have the inputs' types or a batch axis.
  Dataset(std::unique_ptr<SampleStream> samples, std::span<const TensorInfo> inputs,
          const DataOptions& options = {});
  Dataset(Dataset&&) noexcept;
  Dataset& operator=(Dataset&&) noexcept;
  ~Dataset() override;

  std::optional<std::vector<Tensor>> Next() override;
  std::optional<int64_t> size() const override;

  // Not counting the repetitions that fill a batch.
  int64_t samples_read() const;
  // About files that were left out.
  std::vector<std::string> warnings() const;

 private:
  friend struct DatasetAccess;

  std::unique_ptr<data::Batcher> batcher_;
};

// Arguments for Session::Run, from one .npy file or image for each input, or one .npz for all.
OCTAVO_API std::vector<Tensor> ReadInputs(std::span<const std::filesystem::path> files,
                                          std::span<const TensorInfo> inputs,
                                          const DataOptions& options = {});

// One name for each of a classifier's `classes`, from a text file with one on each line.
OCTAVO_API std::vector<std::string> ReadClassNames(const std::filesystem::path& path,
                                                   int64_t classes);

// Writes a session's results in order, named after its outputs, whole or not at all.
OCTAVO_API void WriteNpz(const std::filesystem::path& path, std::span<const TensorInfo> outputs,
                         std::span<const TensorView> results);

}  // namespace octavo
