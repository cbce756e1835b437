#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/arguments.h"
#include "cli/console.h"
#include "octavo/model.h"
#include "render/json.h"
#include "render/text.h"

// How commands hand over their results.
namespace octavo::cli {

template <class Result>
void Report(const Result& result, const Arguments& arguments) {
  Print(arguments.json ? summary::ToJson(result) : summary::ToText(result));
}

// Calls `work` with `options` and a progress bar, which is gone before anything else is printed.
template <class Options, class Work>
auto WithProgress(Options options, const Work& work) {
  ProgressBar bar;
  options.progress = bar.callback();
  return work(options);
}

// Finds before the work what would only stop it at the end.
void CheckOutputPath(const Arguments& arguments, std::string_view extension);
// The same for an output that is a model, made from the one that this returns.
Model LoadForWriting(const Arguments& arguments);

// The model as its users will get it from the output, and the size of that file or array.
Model ReadSaved(const Model& model, const Arguments& arguments);
uint64_t SavedBytes(const Model& model, const Arguments& arguments);

// Adds the writer's warnings. The rounding rule needs none: the model has never had another for the
// user, and the command's figures are those of the file.
void SaveQuantized(const Model& model, const Arguments& arguments,
                   std::vector<std::string>& warnings);

}  // namespace octavo::cli
