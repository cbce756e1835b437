#include "render/advice.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>
#include <map>
#include <string_view>

#include "base/format.h"
#include "base/function_ref.h"
#include "quantize/ladder/goal.h"
#include "quantize/measure/counterpart.h"

namespace octavo::report {
namespace {

// Calibration clips a few values on purpose, but never this share.
constexpr double kSuspectClipping = 0.02;
constexpr double kNotableHarm = 0.1;
constexpr size_t kMostLayersNamed = 3;
// From this SQNR on, more precision is seldom worth its cost.
constexpr double kAmpleSqnr = 45;
// About one more bit.
constexpr double kWorthwhileGain = 6;
// A command that names more layers than this is no longer one to read.
constexpr int64_t kMostLayersKeptRaised = 12;

std::string ShellWord(std::string_view text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+=.,/:").find(letter) != std::string::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

std::string PathWord(const std::string& path, std::string_view placeholder) {
  return path.empty() ? std::string(placeholder) : ShellWord(path);
}

// A pattern for one layer, in printable ASCII. Of a list of names, the first is usually enough.
std::string PatternFor(const std::string& name, const std::vector<LayerComparison>& layers) {
  const std::string_view start = std::string_view(name).substr(0, name.find(';') + 1);
  const auto starts_alike = [&](const auto& layer) { return layer.name.starts_with(start); };
  const bool shortened = !start.empty() && std::ranges::count_if(layers, starts_alike) == 1;
  std::string pattern;
  for (const char letter : shortened ? start : name) {
    if (const unsigned char code = letter; code < ' ' || code > '~') {
      if (!pattern.ends_with('*')) pattern += '*';
    } else {
      if (std::string_view("*?[\\").find(letter) != std::string::npos) pattern += '\\';
      pattern += letter;
    }
  }
  return shortened ? pattern + "*" : pattern;
}

std::string NumberList(std::string_view option, const std::vector<float>& numbers) {
  std::string text;
  for (const float number : numbers) {
    text += text.empty() ? Format(" {} {}", option, number) : Format(",{}", number);
  }
  return text;
}

template <class Number, class Choice>
std::string SizeOption(std::string_view option, const Choice& choice) {
  if (const auto* size = std::get_if<ImageSize>(&choice)) {
    return Format(" {} {}x{}", option, size->height, size->width);
  }
  const auto* number = std::get_if<Number>(&choice);
  if (number == nullptr) return "";
  // A crop of "1" would be one pixel.
  return std::is_integral_v<Number> ? Format(" {} {}", option, *number)
                                    : Format(" {} {:g}%", option, 100.0 * *number);
}

// Without --samples: enough to compare on may be far too few to calibrate on.
std::string DataOptionsText(const DataFile& data) {
  const DataOptions& options = data.preparation;
  return " --data " + PathWord(data.path, "DATA") +
         SizeOption<int64_t>("--resize", options.resize) +
         SizeOption<double>("--crop", options.crop) + (options.letterbox ? " --letterbox" : "") +
         (options.bgr ? " --bgr" : "") + NumberList("--mean", options.mean) +
         NumberList("--std", options.std);
}

// As --precision spells it.
std::string_view PrecisionOf(const LayerComparison& layer) {
  if (layer.activations == DataType::kFloat32) return "float";
  if (layer.weights == "int4") return "int4";
  return layer.activations == DataType::kInt16 ? "int16" : "int8";
}

class Adviser {
 public:
  Adviser(const Findings& findings, const DataFile& data)
      : findings_(findings), layers_(findings.comparison.layers), data_(data) {
    bool any_bytes = false;
    for (const LayerComparison& layer : layers_) {
      four_bit_ = four_bit_ || layer.weights == "int4";
      if (layer.activations == DataType::kFloat32) continue;
      is_integer_ = true;
      any_bytes = any_bytes || layer.activations != DataType::kInt16;
    }
    const std::vector<TensorInfo> inputs = findings.quantized.model.inputs();
    integer_io_ = !inputs.empty() && inputs[0].scale != 0;
    sixteen_bit_ = integer_io_ ? inputs[0].dtype == DataType::kInt16 : is_integer_ && !any_bytes;
    raised_ = std::ranges::count_if(layers_, [&](const auto& layer) { return IsRaised(layer); });
  }

  std::vector<Suggestion> Advise() && {
    if (is_integer_ && findings_.sqnr_db() < kAmpleSqnr) {
      AdviseOnClipping();
      AdviseOnScales();
      AdviseOnDefaults();
      AdviseOnLayers();
      Suggest(RaisesByItself() ? "Round with more care, and raise layers until the noise is halved."
                               : "Rounding with more care takes longer, and needs no more bits.",
              " --effort best" + RaisedByHand());
      const double target =
          std::ceil(std::max(findings_.sqnr_db() + kWorthwhileGain, quantize::kDefaultFloor));
      Suggest(Format("Let the quantizer find the fewest layers to raise for {} dB.", target),
              Format(" --min-sqnr {}", target));
    }
    const Comparison& comparison = findings_.comparison;
    if (is_integer_ && comparison.quantized_seconds > comparison.float_seconds) {
      suggestions_.push_back(
          {"The quantized model is slower than the float one. See which kernels it runs.",
           "octavo bench " + PathWord(findings_.quantized.path, "QUANTIZED") + " --profile"});
    }
    return std::move(suggestions_);
  }

 private:
  // Whether the quantizer, given FormOptions, chooses each layer's precision.
  bool RaisesByItself() const { return !four_bit_ && !sixteen_bit_ && !integer_io_; }

  // The options that give a file with the same types and interface.
  std::string FormOptions() const {
    std::string text = four_bit_ ? " --weights int4" : "";
    if (sixteen_bit_) text += " --activations int16";
    const std::vector<TensorInfo> before = findings_.original.model.inputs();
    const std::vector<TensorInfo> after = findings_.quantized.model.inputs();
    if (after.empty()) return text;
    if (integer_io_) text += " --io quantized";
    const Shape& image = before[0].default_shape;
    const bool moved = image.rank() == 4 && image != after[0].default_shape &&
                       quantize::Reordered(image, {0, 2, 3, 1}) == after[0].default_shape;
    return moved ? text + " --io-layout nhwc" : text;
  }

  void Suggest(std::string reason, const std::string& options) {
    const std::filesystem::path path = findings_.quantized.path;
    const std::string output = (path.empty() ? "model" : path.stem().string()) + "_better" +
                               (path.extension() == ".onnx" ? ".onnx" : ".tflite");
    suggestions_.push_back({std::move(reason), "octavo quantize " +
                                                   PathWord(findings_.original.path, "FLOAT") +
                                                   DataOptionsText(data_) + FormOptions() +
                                                   options + " -o " + ShellWord(output)});
  }

  std::string PrecisionOption(const LayerComparison& layer, std::string_view precision) const {
    return " --precision " + ShellWord(Format("{}={}", PatternFor(layer.name, layers_), precision));
  }

  bool IsRaised(const LayerComparison& layer) const {
    if (layer.op == "INPUT") return false;
    if (layer.weights.empty()) return layer.activations == DataType::kInt16 && !sixteen_bit_;
    return PrecisionOf(layer) != (four_bit_ ? "int4" : sixteen_bit_ ? "int16" : "int8");
  }

  // Keeps what an earlier round has gained. Past a few layers, --min-sqnr is the way to do that.
  std::string RaisedAlready(const std::map<int64_t, std::string_view>& except = {}) const {
    std::string text;
    if (raised_ > kMostLayersKeptRaised) return text;
    for (const LayerComparison& layer : layers_) {
      if (IsRaised(layer) && !except.contains(&layer - layers_.data()))
        text += PrecisionOption(layer, PrecisionOf(layer));
    }
    return text;
  }

  std::string RaisedByHand() const { return RaisesByItself() ? "" : RaisedAlready(); }

  double HarmOf(FunctionRef<bool(const LayerComparison&)> counts) const {
    double harm = 0;
    for (size_t index = 0; index < layers_.size(); ++index) {
      if (counts(layers_[index])) harm += findings_.harm[index];
    }
    return harm;
  }

  void AdviseOnClipping() {
    const auto clips = [](const LayerComparison& layer) {
      return layer.clipped > kSuspectClipping;
    };
    const auto layer = std::ranges::find_if(layers_, clips);
    if (HarmOf(clips) < kNotableHarm) return;
    Suggest(Format("{:.0f}% of the values of {} {} lie outside its range, so the calibration data "
                   "was unlike this data. If this data is prepared rightly, calibrate on it.",
                   100 * layer->clipped,
                   layer->op == "INPUT"   ? "input"
                   : layer->shows_operand ? "the operand of layer"
                                          : "layer",
                   Quoted(ShortName(layer->name))),
            RaisedByHand());
  }

  void AdviseOnScales() {
    const double harm = HarmOf([](const LayerComparison& layer) { return layer.per_tensor; });
    if (harm < kNotableHarm) return;
    Suggest(Format("Layers with one scale for all their weights cause {:.0f}% of the noise. By "
                   "default each channel has its own.",
                   100 * harm),
            RaisedByHand());
  }

  void AdviseOnDefaults() {
    const bool is_plain = RaisesByItself() && raised_ == 0 && suggestions_.empty();
    if (!is_plain || findings_.sqnr_db() >= quantize::kDefaultFloor) return;
    Suggest(Format("Every layer has 8 bits. By default the quantizer raises those that need more, "
                   "until each output has {:g} dB.",
                   quantize::kDefaultFloor),
            "");
  }

  void AdviseOnLayers() {
    if (raised_ > kMostLayersKeptRaised) return;
    std::map<int64_t, std::string_view> raised;
    size_t count = 0;
    double harm = 0;
    for (const size_t index : findings_.ranking) {
      if (findings_.harm[index] < kNotableHarm || count == kMostLayersNamed || harm > 0.5) break;
      const std::string_view now = PrecisionOf(layers_[index]);
      if (now == "float") continue;
      const std::string_view next = now == "int4" ? "int8" : now == "int8" ? "int16" : "float";
      raised[index] = next;
      // A reader with fewer bits would round the result all the same.
      const bool rounds_result = now != "int4" && !layers_[index].shows_operand;
      for (size_t other = index; rounds_result && other < layers_.size(); ++other) {
        const bool reads = std::ranges::count(layers_[other].reads, index) > 0;
        if (reads && PrecisionOf(layers_[other]) != "float") raised.emplace(other, next);
      }
      harm += findings_.harm[index];
      ++count;
    }
    std::string options;
    for (const auto& [index, precision] : raised) {
      if (layers_[index].op != "INPUT") options += PrecisionOption(layers_[index], precision);
    }
    if (options.empty()) return;
    Suggest(count == 1
                ? Format("One layer causes {:.0f}% of the noise. Give it more bits.", 100 * harm)
                : Format("{} layers cause {:.0f}% of the noise. Give them more bits.", count,
                         100 * harm),
            RaisedAlready(raised) + options);
  }

  const Findings& findings_;
  const std::vector<LayerComparison>& layers_;
  const DataFile& data_;
  bool is_integer_ = false;
  bool four_bit_ = false;
  bool sixteen_bit_ = false;
  bool integer_io_ = false;
  // The number of layers with more bits than those imply.
  int64_t raised_ = 0;
  std::vector<Suggestion> suggestions_;
};

}  // namespace

std::vector<Suggestion> Advise(const Findings& findings, const DataFile& data) {
  return Adviser(findings, data).Advise();
}

}  // namespace octavo::report
