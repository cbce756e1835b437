// Runs a model that takes one float image of 28x28 pixels, and prints its scores.
//
//   cc run.c $(pkg-config --cflags --libs octavo_c) -o run && ./run model.tflite

#include <octavo/octavo_c.h>
#include <stdio.h>
#include <stdlib.h>

static void check(octavo_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "error: %s\n", octavo_error_message(error));
  octavo_error_free(error);
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: run MODEL\n");
    return 2;
  }
  octavo_model* model = NULL;
  check(octavo_model_load(argv[1], &model));
  const octavo_options options = {.size = sizeof options, .threads = 2};
  octavo_session* session = NULL;
  check(octavo_session_create(model, &options, &session));

  // Two bright legs, joined at the top.
  float pixels[28][28] = {{0}};
  for (int y = 0; y < 28; ++y) {
    for (int x = 9; x < 19; ++x) pixels[y][x] = y > 9 && (x == 13 || x == 14) ? 0 : 200;
  }
  const octavo_tensor input = {OCTAVO_FLOAT32, 4, {1, 28, 28, 1}, pixels};
  const octavo_tensor* outputs = NULL;
  check(octavo_session_run(session, &input, 1, &outputs));

  const float* scores = outputs[0].data;
  for (int i = 0; i < outputs[0].shape[1]; ++i) printf("class %d: %.2f\n", i, scores[i]);

  octavo_session_free(session);
  octavo_model_free(model);
  return 0;
}
