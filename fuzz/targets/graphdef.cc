#include "formats/foreign_file.h"
#include "formats/graphdef/reader.h"
#include "target.h"

void octavo::fuzz::Exercise(const SharedBytes& input) {
  if (!graphdef::StartsLikeGraph(input.span())) ExplainForeignFile(input.span());
  UseModule(graphdef::Read(input));
}
