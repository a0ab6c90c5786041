// For libFuzzer. LEARND_PARSER names the parser, and the last argument is the folder of inputs.

#include <fstream>

#include "core/data/status.h"
#include "tests/fuzz/parsers.h"

namespace {

const learnd::Parser* parser = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** words) {
  const char* name = std::getenv("LEARND_PARSER");
  for (const learnd::Parser& known : learnd::AllParsers()) {
    if (name != nullptr && known.name == name) parser = &known;
  }
  LEARND_CHECK(parser != nullptr);
  int number = 0;
  for (const std::string& example : parser->examples()) {
    std::ofstream(absl::StrCat((*words)[*count - 1], "/example", ++number)) << example;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  parser->read({bytes, size}).IgnoreError();
  return 0;
}
