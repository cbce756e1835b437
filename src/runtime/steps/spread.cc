#include "runtime/steps/spread.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"

namespace octavo {

bool Repeats(const Shape& operand, const Shape& result) {
  const int64_t* first = std::ranges::find_if(operand, [](int64_t size) { return size != 1; });
  return std::equal(first, operand.end(), result.end() - (operand.end() - first));
}

void RepeatBytes(const std::byte* bytes, int64_t size, int64_t total, std::byte* output) {
  if (size == 1) return void(std::memset(output, static_cast<int>(*bytes), total));
  int64_t done = 0;
  if (size == sizeof(float)) {
    // Calls would take longer than these few stores.
    constexpr int64_t kShort = 64;
    for (; done < std::min(total, kShort); done += size) std::memcpy(output + done, bytes, 4);
  } else {
    std::memcpy(output, bytes, done = std::min(size, total));
  }
  for (; done < total; done *= 2) std::memcpy(output + done, output, std::min(done, total - done));
}

void SpreadOut(const ops::Broadcast& broadcast, const std::byte* operand, int64_t element_bytes,
               int64_t begin, int64_t count, std::byte* output) {
  const int64_t length = broadcast.run_length();
  const int64_t end = begin + count;
  broadcast.ForEachRun(begin / length, CeilDiv(end, length), [&](const ops::Broadcast::Run& run) {
    const int64_t from = std::max(run.result, begin);
    const int64_t bytes = (std::min(run.result + length, end) - from) * element_bytes;
    const std::byte* source = operand + run.operands[0] * element_bytes;
    std::byte* target = output + (from - begin) * element_bytes;
    if (broadcast.step(0) == 0) return RepeatBytes(source, element_bytes, bytes, target);
    std::memcpy(target, source + (from - run.result) * element_bytes, bytes);
  });
}

}  // namespace octavo
