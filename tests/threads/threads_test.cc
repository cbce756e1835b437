// Runs each model that it is given on eight threads at once, which must all get the results of one
// thread alone. The threads differ in batch size, so they also compete for the shared plans.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "octavo/octavo_c.h"

namespace {

constexpr int kThreads = 8;
// More than the plans that sessions keep.
constexpr int kBatchSizes = 5;
constexpr std::array<size_t, OCTAVO_UNSUPPORTED> kElementSizes = {4, 2, 1, 1, 2, 4, 8, 1};

using Bytes = std::vector<unsigned char>;

void Check(octavo_error* error) {
  if (error == nullptr) return;
  std::fprintf(stderr, "%s\n", octavo_error_message(error));
  std::abort();
}

size_t ByteSize(const octavo_tensor& tensor) {
  size_t size = kElementSizes.at(tensor.type);
  for (int axis = 0; axis < tensor.rank; ++axis) size *= tensor.shape[axis];
  return size;
}

octavo_session* Start(const octavo_model* model) {
  const octavo_options options{.size = sizeof(options), .threads = 2};
  octavo_session* session = nullptr;
  Check(octavo_session_create(model, &options, &session));
  return session;
}

Bytes FirstResult(octavo_session* session, int batch) {
  const octavo_info& info = *octavo_session_input(session, 0);
  octavo_tensor input{info.type, info.rank, {batch}};
  for (int axis = 1; axis < info.rank; ++axis) input.shape[axis] = info.shape[axis];
  // As floats too, these bytes are moderate numbers.
  Bytes values(ByteSize(input));
  for (size_t index = 0; index < values.size(); ++index) values[index] = 60 + index % 7;
  input.data = values.data();

  const octavo_tensor* outputs = nullptr;
  octavo_session_reset_state(session);
  Check(octavo_session_run(session, &input, 1, &outputs));
  const auto* result = static_cast<const unsigned char*>(outputs[0].data);
  return {result, result + ByteSize(outputs[0])};
}

int CountWrongThreads(const char* path) {
  octavo_model* model = nullptr;
  Check(octavo_model_load(path, &model));
  octavo_session* first = Start(model);
  std::array<Bytes, kThreads> results;
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int index = 0; index < kThreads; ++index) {
    // Two threads start sessions of their own, and the rest share the first one's plans.
    octavo_session* clone = nullptr;
    if (index >= 2) Check(octavo_session_clone(first, &clone));
    threads.emplace_back([&, index, clone] {
      octavo_session* session = clone != nullptr ? clone : Start(model);
      FirstResult(session, 1);
      results[index] = FirstResult(session, 1 + index % kBatchSizes);
      octavo_session_free(session);
    });
  }
  for (std::thread& thread : threads) thread.join();

  int wrong = 0;
  for (int index = 0; index < kThreads; ++index) {
    wrong += results[index] == FirstResult(first, 1 + index % kBatchSizes) ? 0 : 1;
  }
  octavo_session_free(first);
  octavo_model_free(model);
  std::printf("%s: %d of %d threads differ\n", path, wrong, kThreads);
  return wrong;
}

}  // namespace

int main(int count, char** words) {
  int wrong = 0;
  for (int index = 1; index < count; ++index) wrong += CountWrongThreads(words[index]);
  return count > 1 && wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
