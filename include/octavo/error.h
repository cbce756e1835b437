#pragma once

#include <stdexcept>

#include "octavo/export.h"

namespace octavo {

// A bad file, bad data or a failed operation. The message says where, and what the cause is.
class OCTAVO_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace octavo
