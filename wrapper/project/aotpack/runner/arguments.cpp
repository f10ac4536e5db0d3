#include "aotpack/runner/arguments.h"

#include <charconv>
#include <cstdlib>
#include <functional>
#include <limits>

#include "aotpack/error.h"

namespace AOTPACK_NAMESPACE {
namespace {

constexpr char kUsage[] = R"(usage: %s COMMAND [OPTION]...

Commands, whose files are safetensors. Those of run and validate go in order on one state.
  run INPUTS OUTPUTS...          run on each file of inputs, and write the outputs
  validate [INPUTS EXPECTED]...  compare outputs with those expected, by default the samples'
  time [INPUTS]                  time runs on the device, by default on the first sample
  verify                         check the package's files, and the linked kernels and weights

Options:
  --package DIR  the package, for its samples and any external weights (default: .)
  --device N     the CUDA ordinal (default: 0)
  --entry NAME   the entry for the files that follow (default: the first)
  --seconds S    for how long to time (default: 1)
  --json         print the result of run, time or generate as JSON
  --no-verify    validate the samples without checking the package's files first
)";

constexpr char kGenerationUsage[] = R"(
Generation, whose defaults are the package's:
  generate --ids 1,2,3 | FILE  continue a prompt; a file holds it as the int64 tensor "ids",
                               or as the float32 tensor "features" if the model takes those
    --max-tokens N             the most new tokens; 0 for no limit but the context
    --temperature T            0 is greedy
    --top-k K  --top-p P  --repetition-penalty R  --seed S
    --stop-tokens 1,2          in place of the package's; none if empty
  time                         with no file, time prefill and decode
    --depth N                  the sequences' length (default: half the context, at most 1024)
    --batch N                  how many sequences (default: 1)
)";

template <typename Integer>
Integer parse_integer(const std::string& option, std::string_view text) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw UsageError(format("%s takes whole numbers up to %s, not %s", option.c_str(),
                            std::to_string(std::numeric_limits<Integer>::max()).c_str(),
                            quote(std::string(text)).c_str()));
  }
  return value;
}

std::vector<int64_t> parse_ids(const std::string& option, std::string_view text) {
  std::vector<int64_t> ids;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const std::string_view id = text.substr(start, text.find(',', start) - start);
    ids.push_back(parse_integer<int64_t>(option, id));
    start += id.size() + 1;
  }
  return ids;
}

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

// Its range is the library's to check.
float parse_setting(const std::string& option, const std::string& text) {
  char* end = nullptr;
  const float value = std::strtof(text.c_str(), &end);
  if (text.empty() || *end) throw UsageError(option + " takes a number, not " + quote(text));
  return value;
}

// The C interface would take 0 as off.
float parse_factor(const std::string& option, const std::string& text) {
  const float factor = parse_setting(option, text);
  if (factor == 0) throw UsageError(option + " must be above 0");
  return factor;
}

// Reports whether the option is one of generation's.
bool parse_generating(Arguments::Generating& to, const std::string& option,
                      const std::function<std::string()>& value) {
  if (option == "--ids") {
    to.ids = parse_ids(option, value());
  } else if (option == "--max-tokens") {
    to.max_tokens = parse_integer<int64_t>(option, value());
  } else if (option == "--temperature") {
    to.temperature = parse_setting(option, value());
  } else if (option == "--top-k") {
    to.top_k = parse_integer<int64_t>(option, value());
  } else if (option == "--top-p") {
    to.top_p = parse_factor(option, value());
  } else if (option == "--repetition-penalty") {
    to.repetition_penalty = parse_factor(option, value());
  } else if (option == "--seed") {
    to.seed = parse_integer<int64_t>(option, value());
  } else if (option == "--stop-tokens") {
    to.stop_tokens = parse_ids(option, value());
  } else if (option == "--depth") {
    to.depth = parse_integer<int64_t>(option, value());
  } else if (option == "--batch") {
    to.batch = parse_integer<uint32_t>(option, value());
  } else {
    return false;
  }
  return true;
}

}  // namespace

Arguments::Arguments(int argc, char** argv) {
  std::string entry;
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
    } else if (option == "--entry") {
      entry = value();
    } else if (option == "--seconds") {
      seconds = parse_number(option, value());
    } else if (word == "--json") {
      json = true;
    } else if (word == "--no-verify") {
      verify = false;
    } else if (word == "--help" || word == "-h") {
      help = true;
    } else if (word[0] == '-') {
      if (!parse_generating(generating, option, value))
        throw UsageError("unknown option " + quote(word));
    } else if (command.empty()) {
      command = word;
    } else {
      files.push_back({word, entry});
    }
  }
  if (entry != (files.empty() ? "" : files.back().entry)) {
    throw UsageError("--entry must come before its files");
  }
}

std::string Arguments::usage(const char* program, bool generates) {
  return format(kUsage, program) + (generates ? kGenerationUsage : "");
}

}  // namespace AOTPACK_NAMESPACE
