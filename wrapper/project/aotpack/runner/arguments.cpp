#include "aotpack/runner/arguments.h"

#include <cstdlib>

#include "aotpack/error.h"

namespace AOTPACK_NAMESPACE {
namespace {

constexpr char kUsage[] = R"(usage: %s COMMAND [OPTION]...

Commands, whose files are safetensors:
  run INPUTS OUTPUTS...          run on each file of inputs, and write the outputs
  validate [INPUTS EXPECTED]...  compare outputs with those expected, by default the samples'
  time [INPUTS]                  time runs on the device, by default on the first sample
  verify                         check the package's files, and the linked kernels and weights

Options:
  --package DIR  the package, for its samples and any external weights (default: .)
  --device N     the CUDA ordinal (default: 0)
  --seconds S    for how long to time (default: 1)
  --json         print the result of run or time as JSON
  --no-verify    validate the samples without checking the package's files first
)";

double parse_number(const std::string& option, const std::string& text) {
  constexpr double kLargest = 1e6;
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (text.empty() || *end || !(value >= 0 && value <= kLargest)) {
    throw UsageError(format("%s takes a number from 0 to %.0f, not %s", option.c_str(), kLargest,
                            quote(text).c_str()));
  }
  return value;
}

}  // namespace

Arguments::Arguments(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i], option = word.substr(0, word.find('='));
    const auto value = [&]() -> std::string {
      if (option != word) return word.substr(option.size() + 1);
      if (++i == argc) throw UsageError(option + " needs a value");
      return argv[i];
    };
    if (option == "--package") {
      package = value();
    } else if (option == "--device") {
      device = static_cast<int>(parse_number(option, value()));
    } else if (option == "--seconds") {
      seconds = parse_number(option, value());
    } else if (word == "--json") {
      json = true;
    } else if (word == "--no-verify") {
      verify = false;
    } else if (word == "--help" || word == "-h") {
      help = true;
    } else if (word[0] == '-') {
      throw UsageError("unknown option " + quote(word));
    } else if (command.empty()) {
      command = word;
    } else {
      files.push_back(word);
    }
  }
}

std::string Arguments::usage(const char* program) { return format(kUsage, program); }

}  // namespace AOTPACK_NAMESPACE
