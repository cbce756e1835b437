#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void FailWithErrno(std::string_view action) {
  Fail("cannot {}: {}", action, std::generic_category().message(errno));
}

class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags, std::string_view action)
      : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    if (number_ < 0) FailWithErrno(action);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int number() const { return number_; }

 private:
  int number_;
};

fs::path TemporaryBeside(const fs::path& path) {
  static std::atomic<unsigned> serial = 0;
  return path.parent_path() / Format(".octavo-{}-{}.part", getpid(), serial++);
}

}  // namespace

SharedBytes MapFile(const fs::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(path, O_RDONLY | O_NONBLOCK, "open the file");
  struct stat status {};
  if (fstat(file.number(), &status) != 0) FailWithErrno("read the file");
  if (S_ISDIR(status.st_mode)) Fail("this is a folder, not a file");
  if (!S_ISREG(status.st_mode)) Fail("this is a pipe or a device, not a file");

  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (start == MAP_FAILED) FailWithErrno("read the file");
  return {std::shared_ptr<void>(start, [size](void* mapping) { munmap(mapping, size); }),
          {static_cast<const std::byte*>(start), size}};
}

void ReplaceFile(const fs::path& path, FunctionRef<void(const fs::path&)> write) {
  struct stat old {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    Fail("cannot write the file: this is a folder, a pipe or a device");
  }
  // Renaming would succeed over a file that its owner has made read-only.
  if (exists && access(path.c_str(), W_OK) != 0) FailWithErrno("write the file");
  const fs::path temporary = TemporaryBeside(path);
  const Descriptor file(temporary, O_WRONLY | O_CREAT | O_EXCL, "write the file");
  try {
    // A private file stays private. Some file systems have no modes, so this may fail.
    if (exists) fchmod(file.number(), (old.st_mode & ACCESSPERMS) | S_IWUSR);
    write(temporary);
    if (fsync(file.number()) != 0 || rename(temporary.c_str(), path.c_str()) != 0) {
      FailWithErrno("write the file");
    }
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

void WriteFile(const fs::path& path, std::span<const std::byte> bytes) {
  ReplaceFile(path, [bytes](const fs::path& temporary) {
    const Descriptor file(temporary, O_WRONLY, "write the file");
    for (auto rest = bytes; !rest.empty();) {
      const ssize_t written = write(file.number(), rest.data(), rest.size());
      if (written < 0) FailWithErrno("write the file");
      rest = rest.subspan(written);
    }
  });
}

}  // namespace octavo
