// The table of operators, and what their traits promise.
#include "ops/table.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <regex>
#include <string>

#include "formats/onnx/plain_operators.h"
#include "formats/onnx/read/importer.h"
#include "formats/onnx/write/exporter.h"

namespace octavo::ops {
namespace {

// This looks in more places than the build does, and for more ways to write a definition.
TEST(Table, HasEveryOperatorThatTheSourcesDefine) {
  const std::regex definition(R"(\bOpDef k\w+ *[={]|\bk\w+ = DefineOp\b)");
  std::string found;
  size_t count = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(OCTAVO_SOURCE_DIR "/src")) {
    // Those of a format last only while a file is read or written.
    if (!entry.is_regular_file() || entry.path().filename() == "storage_operators.h") continue;
    std::ifstream file(entry.path());
    for (std::string line; std::getline(file, line);) {
      if (line.find("Def") == std::string::npos || !std::regex_search(line, definition)) continue;
      found += entry.path().string() + ": " + line + "\n";
      ++count;
    }
  }
  EXPECT_EQ(AllOperators().size(), count) << found;
}

TEST(Table, FindsEachOperatorByItsName) {
  for (const OpDef* op : AllOperators()) {
    EXPECT_FALSE(op->name.empty());
    EXPECT_EQ(FindOperator(op->name), op) << op->name;
  }
  EXPECT_EQ(FindOperator("Add"), nullptr);
}

TEST(Table, TraitsHaveWhatTheyRelyOn) {
  for (const OpDef* op : AllOperators()) {
    SCOPED_TRACE(op->name);
    const bool plans = op->axes == AxisRule::kOperand || op->axes == AxisRule::kLists;
    EXPECT_TRUE(!plans || op->planning_operands != 0);
    EXPECT_TRUE(op->axes != AxisRule::kAttribute || op->parts != nullptr);
    EXPECT_TRUE(op->scales != ScaleRule::kWeighted || op->family == Family::kProduct);
    EXPECT_TRUE(op->rescaling == Rescaling::kNone || op->scales == ScaleRule::kCalibrated);
  }
}

TEST(Table, PlainOnnxOperatorsAreElementwiseAndMappedOnce) {
  for (const onnx::PlainOperator& plain : onnx::kPlainOperators) {
    SCOPED_TRACE(plain.name);
    const OpDef* op = FindOperator(plain.name);
    ASSERT_NE(op, nullptr);
    EXPECT_TRUE(op->family == Family::kPointwise || op->family == Family::kElementwise);
    EXPECT_EQ(std::ranges::count(onnx::AllMappings(), plain.onnx_name, &onnx::Mapping::name), 1);
    EXPECT_EQ(onnx::FindSpelling(*op)->type, plain.onnx_name);
  }
}

}  // namespace
}  // namespace octavo::ops
