#include <exception>
#include <new>

#include "cli/arguments.h"
#include "cli/console.h"

int main(int argc, char** argv) {
  using namespace octavo::cli;
  try {
    const auto parsed = ParseArguments({argv + 1, argv + argc});
    if (const auto* status = std::get_if<ExitStatus>(&parsed)) return *status;
    const auto& arguments = std::get<Arguments>(parsed);
    arguments.command(arguments);
    return kSuccess;
  } catch (const std::bad_alloc&) {
    PrintError("out of memory: the model or the data is too large for this machine");
  } catch (const std::exception& error) {
    PrintError(error.what());
  }
  return kFailure;
}
