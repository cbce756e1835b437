#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"

namespace CLI {  // NOLINT(readability-identifier-naming): the library's name.
class App;
class Option;
}  // namespace CLI

// The parser, behind an interface that spares each command its heavy header.
namespace octavo::cli {

enum ExitStatus { kSuccess = 0, kFailure = 1, kBadUsage = 2 };

class Option {
 public:
  explicit Option(CLI::Option& option) : option_(option) {}

  void Required(bool required = true);
  // It may be given several times.
  void Repeated();
  // It takes all remaining words.
  void Variadic();

 private:
  CLI::Option& option_;
};

// Declares one command's options. Values arrive as text, and a setter throws an Error at a bad one.
class Command {
 public:
  using Setter = std::function<void(const std::string&)>;

  Command(CLI::App& program, const std::string& name, const std::string& purpose,
          const std::string& examples);

  // Makes the arguments that the options fill in, and that `function` then gets.
  template <class Arguments>
  Arguments& Runs(void (*function)(const Arguments&)) {
    const auto arguments = std::make_shared<Arguments>();
    SetAction([function, arguments] { function(*arguments); });
    return *arguments;
  }

  // The heading that the next options are listed under.
  void Group(std::string heading) { group_ = std::move(heading); }

  Option Text(const std::string& name, const std::string& type, const std::string& help,
              const Setter& set);
  Option Path(const std::string& name, const std::string& type, const std::string& help,
              std::filesystem::path& target);
  void Flag(const std::string& name, const std::string& help, bool& target);

  template <class Target>
  void Integer(const std::string& name, const std::string& help, int64_t lowest, int64_t highest,
               Target& target) {
    Text(name, "N", help, [lowest, highest, &target](const std::string& text) {
      target = ParseInteger(text, lowest, highest);
    });
  }

  template <class Target>
  void Choice(const std::string& name, const std::string& help,
              const std::vector<std::pair<std::string, Target>>& choices, Target& target) {
    std::string list;
    for (const auto& choice : choices) list += (list.empty() ? "" : "|") + choice.first;
    Text(name, list, help, [choices, list, &target](const std::string& text) {
      const auto found = std::ranges::find(choices, text, &std::pair<std::string, Target>::first);
      if (found == choices.end()) Fail("expected {}", list);
      target = found->second;
    });
  }

 private:
  static int64_t ParseInteger(const std::string& text, int64_t lowest, int64_t highest);
  void SetAction(std::function<void()> action);

  CLI::App& app_;
  std::string group_ = "Options";
};

// Runs the command that `words` name, or prints help, the version or a usage error.
ExitStatus RunCommandLine(const std::vector<std::string>& words);

}  // namespace octavo::cli
