#include "formats/tflite/reader.h"
#include "target.h"

void octavo::fuzz::Exercise(const SharedBytes& input) {
  if (tflite::HasIdentifier(input.span())) UseModule(tflite::Read(input));
}
