// Loads a model of any format, and runs it on the reference and on the fastest kernels.

#include "octavo/bench.h"
#include "target.h"

void octavo::fuzz::Exercise(const SharedBytes& input) {
  const Model model = Model::FromBytes({input.span().begin(), input.span().end()});
  for (const char* kernels : {"reference", "auto"}) {
    // So little memory also bounds the time that a valid model can take.
    const RunOptions run{.kernels = kernels, .max_memory = 256 << 10};
    Attempt([&] { Bench(model, {.runs = 1, .seconds = 0, .run = run}); });
  }
}
