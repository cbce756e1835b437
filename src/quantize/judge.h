#pragma once

#include <vector>

#include "octavo/session.h"
#include "quantize/draft.h"

namespace octavo::quantize {

// Compares the versions of one draft by their outputs on its held-out samples.
class Judge {
 public:
  Judge(const Draft& first, const RunOptions& options);

  // Whether this version is no worse than the last that was accepted. Each output counts by the
  // factor that its error changes by, whatever its size.
  bool Accepts(const Draft& draft);

 private:
  std::vector<double> Errors(const Draft& draft) const;

  RunOptions options_;
  std::vector<Sample> expected_;
  std::vector<double> errors_;
};

}  // namespace octavo::quantize
