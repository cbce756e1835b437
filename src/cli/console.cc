#include "cli/console.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/error.h"

namespace octavo::cli {
namespace {

constexpr double kRedrawSeconds = 0.2;
constexpr int64_t kBarWidth = 30;
constexpr const char* kClearLine = "\r\033[K";

bool Write(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

}  // namespace

void Print(std::string_view text) {
  if (!Write(stdout, text)) {
    Fail("cannot write to standard output: {}", std::generic_category().message(errno));
  }
}

void PrintError(std::string_view message) { Write(stderr, Format("error: {}\n", message)); }

void PrintWarnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) Write(stderr, Format("warning: {}\n", warning));
}

ProgressBar::~ProgressBar() {
  if (last_drawn_ > 0) Write(stderr, kClearLine);
}

Progress ProgressBar::callback() {
  if (isatty(STDERR_FILENO) == 0) return {};
  return [this](std::string_view stage, int64_t done, int64_t total) { Draw(stage, done, total); };
}

void ProgressBar::Log(std::string_view line) const {
  Write(stderr, Format("{}{}\n", last_drawn_ > 0 ? kClearLine : "", line));
}

void ProgressBar::Draw(std::string_view stage, int64_t done, int64_t total) {
  const double now = stopwatch_.seconds();
  if (now - last_drawn_ < kRedrawSeconds) return;
  last_drawn_ = now;
  if (total <= 0) {
    Write(stderr, Format("{}{} {}", kClearLine, stage, done));
    return;
  }
  const std::string filled(kBarWidth * std::min(done, total) / total, '#');
  Write(stderr, Format("{}{} [{:<{}}] {}/{}", kClearLine, stage, filled, kBarWidth, done, total));
}

}  // namespace octavo::cli
