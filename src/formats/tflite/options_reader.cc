#include "formats/tflite/options_reader.h"

#include <flatbuffers/flexbuffers.h>

#include <cmath>
#include <cstring>
#include <optional>

#include "base/error.h"
#include "graph/validate.h"

namespace octavo::tflite {
namespace {

class OptionsReader final : public Options {
 public:
  OptionsReader(const Mapping& mapping, const wire::Node& stored, const NodeView& view,
                Source& source)
      : Options(view), stored_(stored), source_(source) {
    if (stored.options_table() == static_cast<uint8_t>(mapping.table)) {
      table_ = reinterpret_cast<const flatbuffers::Table*>(stored.options());
    }
  }

  void Custom(const char* name, bool& value) override {
    if (const auto number = CustomNumber(name)) value = *number != 0;
  }

  void Custom(const char* name, int64_t& value) override {
    const std::optional<double> number = CustomNumber(name);
    if (!number) return;
    if (!(std::abs(*number) <= INT32_MAX)) Fail("option {} is out of range: {}", name, *number);
    value = static_cast<int64_t>(*number);
  }

  void Custom(const char* name, float& value) override {
    if (const auto number = CustomNumber(name)) value = static_cast<float>(*number);
  }

  void Text(int id, std::string& text) override {
    if (table_ == nullptr) return;
    Source::Require(table_->VerifyOffset(source_.verifier(), flatbuffers::FieldIndexToOffset(id)));
    const auto* stored =
        table_->GetPointer<const flatbuffers::String*>(flatbuffers::FieldIndexToOffset(id));
    Source::Require(source_.verifier().VerifyString(stored));
    text = source_.Copy(stored);
  }

  void Struct(std::span<int32_t> fields) override {
    const SharedBytes bytes = CustomBytes();
    if (bytes.size() < fields.size_bytes()) Fail("its custom options are missing or damaged");
    std::memcpy(fields.data(), bytes.data(), fields.size_bytes());
  }

  void Intermediates(std::vector<TensorType>& types) override {
    const std::vector<Value>& values = view().graph.values;
    for (const ValueId id : source_.Copy(stored_.intermediates())) {
      RequireIndex(id, values.size(), "tensor");
      source_.Charge(sizeof(TensorType) + values[id].type.quantization.scales.size() * 8);
      types.push_back(values[id].type);
    }
  }

 private:
  void Byte(int id, uint8_t& value, uint8_t fallback) override { value = Scalar(id, fallback); }
  void Int32(int id, int32_t& value, int32_t fallback) override { value = Scalar(id, fallback); }
  void Float(int id, float& value) override { value = Scalar(id, 0.0F); }

  void Int32s(int id, std::vector<int64_t>& values) override {
    if (table_ == nullptr) return;
    Source::Require(table_->VerifyOffset(source_.verifier(), flatbuffers::FieldIndexToOffset(id)));
    const auto* list = table_->GetPointer<const flatbuffers::Vector<int32_t>*>(
        flatbuffers::FieldIndexToOffset(id));
    Source::Require(source_.verifier().VerifyVector(list));
    const std::vector<int32_t> narrow = source_.Copy(list);
    values.assign(narrow.begin(), narrow.end());
  }

  // Without its table, the reference runtime takes every field as zero, whatever its fallback.
  template <class T>
  T Scalar(int id, T fallback) const {
    if (table_ == nullptr) return 0;
    Source::Require(
        table_->VerifyField<T>(source_.verifier(), flatbuffers::FieldIndexToOffset(id), sizeof(T)));
    return table_->GetField<T>(flatbuffers::FieldIndexToOffset(id), fallback);
  }

  SharedBytes CustomBytes() const {
    return source_.Bytes(stored_.custom_options(), stored_.custom_options_offset(),
                         stored_.custom_options_size());
  }

  // Custom options are a FlexBuffers map.
  std::optional<double> CustomNumber(const char* name) {
    const SharedBytes bytes = CustomBytes();
    source_.Charge(bytes.size());
    const auto* start = reinterpret_cast<const uint8_t*>(bytes.data());
    // The copy is aligned, and its final zero ends any key that the file leaves open.
    std::vector<uint8_t> copy(start, start + bytes.size());
    copy.push_back(0);
    std::vector<uint8_t> visited;
    if (!flexbuffers::VerifyBuffer(copy.data(), bytes.size(), &visited)) {
      Fail("its custom options are missing or damaged");
    }
    const flexbuffers::Reference value =
        flexbuffers::GetRoot(copy.data(), bytes.size()).AsMap()[name];
    if (!value.IsNumeric() && !value.IsBool()) return std::nullopt;
    return value.AsDouble();
  }

  const wire::Node& stored_;
  Source& source_;
  const flatbuffers::Table* table_ = nullptr;
};

}  // namespace

std::string ReadOptions(const Mapping& mapping, const wire::Node& stored, const NodeView& view,
                        Source& source, std::any& attributes) {
  if (mapping.fields == nullptr) {
    attributes = NoAttributes();
    return "";
  }
  OptionsReader options(mapping, stored, view, source);
  mapping.fields(attributes, options);
  return options.refusal();
}

}  // namespace octavo::tflite
