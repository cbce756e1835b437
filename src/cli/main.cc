#include <csignal>
#include <exception>
#include <new>

#include "cli/command_line.h"
#include "cli/console.h"

int main(int argc, char** argv) {
  using namespace octavo::cli;
  // Past the limit on file sizes, a write then fails and cleans up, as on a full disk.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  try {
    return RunCommandLine({argv + 1, argv + argc});
  } catch (const std::bad_alloc&) {
    PrintError("out of memory: the model or the data is too large for this machine");
  } catch (const std::exception& error) {
    PrintError(error.what());
  }
  return kFailure;
}
