#include "cli/results.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "data/text.h"

namespace octavo::cli {

namespace fs = std::filesystem;

void CheckOutputPath(const Arguments& arguments, std::string_view extension) {
  const fs::path& output = arguments.output;
  InContext(output.string(), [&] {
    std::error_code absent;
    if (fs::is_directory(output, absent)) Fail("this is a folder; -o takes the name of a file");
    if (data::Lowercase(output.extension().string()) != extension) {
      Fail("the extension chooses the format, and must be {}", extension);
    }
    std::vector<fs::path> sources = arguments.inputs;
    sources.insert(sources.end(), {arguments.model, arguments.data});
    for (const fs::path& source : sources) {
      if (fs::equivalent(source, output, absent))
        Fail("this file is an input; choose another name");
    }
    if (access((output.parent_path() / ".").c_str(), W_OK) != 0) {
      Fail("cannot write in this folder: {}", std::generic_category().message(errno));
    }
  });
}

}  // namespace octavo::cli
