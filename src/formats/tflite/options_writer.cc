#include "formats/tflite/options_writer.h"

#include <flatbuffers/flexbuffers.h>

#include <functional>
#include <utility>

#include "base/error.h"

namespace octavo::tflite {
namespace {

// A table's lists must be written before it is begun, so its fields wait until Finish.
class OptionsWriter final : public Options {
 public:
  OptionsWriter(const NodeView& view, flatbuffers::FlatBufferBuilder& builder)
      : Options(view), builder_(builder), custom_start_(custom_.StartMap()) {}

  void Custom(const char* name, bool& value) override { custom_.Bool(name, value); }
  void Custom(const char* name, int64_t& value) override { custom_.Int(name, value); }
  void Custom(const char* name, float& value) override { custom_.Float(name, value); }
  void Intermediates(std::vector<TensorType>& types) override { written_.intermediates = types; }

  void Text(int id, std::string& text) override {
    const auto stored = builder_.CreateString(text);
    fields_.emplace_back(
        [this, id, stored] { builder_.AddOffset(flatbuffers::FieldIndexToOffset(id), stored); });
  }

  void Struct(std::span<int32_t> fields) override {
    builder_.ForceVectorAlignment(fields.size_bytes(), 1, sizeof(int32_t));
    written_.custom =
        builder_.CreateVector(reinterpret_cast<const uint8_t*>(fields.data()), fields.size_bytes());
  }

  WrittenOptions Finish(OptionsTable table) {
    if (table != OptionsTable::kNone) {
      const flatbuffers::uoffset_t start = builder_.StartTable();
      for (const auto& add : fields_) add();
      written_.table = builder_.EndTable(start);
    }
    if (custom_.GetSize() > 0) {
      custom_.EndMap(custom_start_);
      custom_.Finish();
      written_.custom = builder_.CreateVector(custom_.GetBuffer());
    }
    return std::move(written_);
  }

 private:
  void Byte(int id, uint8_t& value, uint8_t fallback) override { Scalar(id, value, fallback); }
  void Int32(int id, int32_t& value, int32_t fallback) override { Scalar(id, value, fallback); }
  void Float(int id, float& value) override { Scalar(id, value, 0.0F); }

  void Int32s(int id, std::vector<int64_t>& values) override {
    const auto list = builder_.CreateVector(std::vector<int32_t>(values.begin(), values.end()));
    fields_.emplace_back(
        [this, id, list] { builder_.AddOffset(flatbuffers::FieldIndexToOffset(id), list); });
  }

  template <class T>
  void Scalar(int id, T value, T fallback) {
    fields_.emplace_back(
        [=, this] { builder_.AddElement(flatbuffers::FieldIndexToOffset(id), value, fallback); });
  }

  flatbuffers::FlatBufferBuilder& builder_;
  std::vector<std::function<void()>> fields_;
  flexbuffers::Builder custom_;
  size_t custom_start_;
  WrittenOptions written_;
};

}  // namespace

WrittenOptions WriteOptions(const Mapping& mapping, const NodeView& view,
                            flatbuffers::FlatBufferBuilder& builder) {
  if (mapping.fields == nullptr) return {};
  OptionsWriter options(view, builder);
  std::any attributes = view.node.attributes;
  mapping.fields(attributes, options);
  if (!options.refusal().empty()) Fail("a .tflite file cannot hold it: {}", options.refusal());
  return options.Finish(mapping.table);
}

}  // namespace octavo::tflite
