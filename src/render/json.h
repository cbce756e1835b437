#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "octavo/bench.h"
#include "octavo/evaluate.h"
#include "octavo/inspect.h"
#include "render/comparison.h"
#include "render/examination.h"
#include "render/run_summary.h"

// What --json prints, and Python returns as dictionaries. A number that is not finite is null.
namespace octavo::summary {

std::string ToJson(const std::vector<Output>& outputs);
std::string ToJson(const Quantization& quantization);
std::string ToJson(const Verdict& verdict);
std::string ToJson(const Finetuning& finetuning);
std::string ToJson(const FinetuneStatus& status);
std::string ToJson(const Conversion& conversion);
std::string ToJson(const report::Findings& findings);
std::string ToJson(const Evaluation& evaluation);
std::string ToJson(const Benchmark& benchmark);
std::string ToJson(const Inspection& inspection, uint64_t file_bytes, const TargetReport& target);

}  // namespace octavo::summary
