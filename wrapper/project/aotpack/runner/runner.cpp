#include "aotpack/runner/runner.h"

#include <cstring>

#include "aotpack/runner/arguments.h"
#include "aotpack/runner/compare.h"
#include "aotpack/runner/timing.h"

namespace AOTPACK_NAMESPACE {
namespace {

enum ExitStatus { kSucceeded = 0, kFailed = 1, kBadUsage = 2 };

class Commands {
 public:
  Commands(const Package& package, Engine& engine, const Arguments& arguments)
      : package_(package),
        engine_(engine),
        arguments_(arguments),
        files_(arguments.files),
        folder_(arguments.package) {}

  // Reports whether all went well.
  bool dispatch() {
    const std::string& command = arguments_.command;
    if (command == "run") return run();
    if (command == "validate") return files_.empty() ? validate_samples() : validate_files();
    if (command == "time") return time();
    if (command == "verify") return verify();
    throw UsageError(command.empty() ? "a command is needed" : "unknown command " + quote(command));
  }

 private:
  bool run() {
    if (files_.empty() || files_.size() % 2 != 0) throw UsageError("run takes pairs of files");
    load();
    for (size_t i = 0; i < files_.size(); i += 2) {
      const Request request(package_, engine_, files_[i]);
      require_ok(engine_, engine_.run(request.inputs(), request.outputs()));
      write_safetensors(files_[i + 1], request.named_outputs());
    }
    if (arguments_.json) std::printf("{%s}\n", device_json().c_str());
    return true;
  }

  bool validate_files() {
    if (files_.size() % 2 != 0) throw UsageError("validate takes pairs of files");
    load();
    bool ok = true;
    for (size_t i = 0; i < files_.size(); i += 2)
      ok &= validate(files_[i], files_[i], files_[i + 1]);
    return ok;
  }

  bool validate_samples() {
    require_samples();
    if (arguments_.verify) verify();
    load();
    bool ok = true, self_generated = false;
    for (const Sample& sample : package_.samples) {
      ok &= validate(sample.name, in_package(sample.inputs), in_package(sample.outputs));
      self_generated |= sample.self_generated;
    }
    if (self_generated) {
      std::puts(
          "Expected outputs from aotpack's own evaluator can show only that the package is "
          "self-consistent; it was not compared with the source model.");
    }
    return ok;
  }

  bool validate(const std::string& name, const std::string& inputs, const std::string& outputs) {
    const Request request(package_, engine_, inputs);
    const NamedTensors expected = read_safetensors(outputs);
    if (expected.empty()) refuse(outputs + " has no expected outputs");
    for (const auto& want : expected) {
      if (!request.named_outputs().count(want.first))
        refuse(outputs + " has the unknown output " + quote(want.first));
    }
    require_ok(engine_, engine_.run(request.inputs(), request.outputs()));

    bool ok = true;
    for (size_t i = 0; const aotpack_port* port = engine_.output(i); ++i) {
      const auto want = expected.find(port->name);
      if (want == expected.end()) continue;
      const double tolerance = package_.tolerances[i];
      const Difference difference =
          compare(request.named_outputs().at(port->name), want->second, tolerance);
      std::printf("%s: sample %s, output %s: %s (tolerance %g)\n", difference.ok ? "ok" : "FAILED",
                  quote(name).c_str(), quote(port->name).c_str(), difference.text.c_str(),
                  tolerance);
      ok &= difference.ok;
    }
    return ok;
  }

  bool time() {
    if (files_.size() > 1) throw UsageError("time takes one file");
    if (files_.empty()) require_samples();
    const Request request(package_, engine_,
                          files_.empty() ? in_package(package_.samples[0].inputs) : files_[0]);
    const double start = time_start(arguments_.device, [&] {
      load();
      require_ok(engine_, engine_.run(request.inputs(), request.outputs()));
    });
    const Timing timing = time_runs(engine_, arguments_.device, request, arguments_.seconds);
    if (arguments_.json) {
      std::printf(R"({%s, "start_ms": %.3f, "median_us": %.3f, "min_us": %.3f, "max_us": %.3f, )"
                  R"("runs": %zu})"
                  "\n",
                  device_json().c_str(), start, timing.median, timing.min, timing.max, timing.runs);
    } else {
      std::printf("load and first run: %.1f ms\n", start);
      std::printf("later runs: median %.1f us, from %.1f to %.1f, over %zu runs\n", timing.median,
                  timing.min, timing.max, timing.runs);
    }
    return true;
  }

  bool verify() {
    if (!files_.empty()) throw UsageError("verify takes no file; name the package with --package");
    require_ok(engine_, engine_.verify_package(folder_.c_str()));
    require_ok(engine_, engine_.verify_package(nullptr));
    std::puts("The package's files, and what is linked into this program, are unchanged.");
    return true;
  }

  void load() {
    const char* weights = package_.external_weights ? folder_.c_str() : nullptr;
    require_ok(engine_, engine_.load(arguments_.device, weights));
    if (arguments_.json) return;
    std::printf("%s kernels on cuda:%d (%s)\n", engine_.architecture(), arguments_.device,
                engine_.device_name());
    if (strcasestr(engine_.device_name(), "simulator"))
      std::puts("This is the simulator, not a GPU.");
  }

  void require_samples() const {
    if (package_.samples.size() == 0) refuse("the package has no samples, and no file was given");
  }

  std::string in_package(const char* path) const { return folder_ + '/' + path; }

  std::string device_json() const {
    return "\"device\": " + quote(engine_.device_name()) +
           ", \"architecture\": " + quote(engine_.architecture());
  }

  const Package& package_;
  Engine& engine_;
  const Arguments& arguments_;
  const std::vector<std::string>& files_;
  const std::string folder_;
};

}  // namespace

int run_command(const Package& package, Engine& engine, int argc, char** argv) try {
  const Arguments arguments(argc, argv);
  if (arguments.help) {
    std::fputs(Arguments::usage(package.program).c_str(), stdout);
    return kSucceeded;
  }
  return Commands(package, engine, arguments).dispatch() ? kSucceeded : kFailed;
} catch (const UsageError& error) {
  std::fprintf(stderr, "%s: %s\n\n%s", package.program, error.what(),
               Arguments::usage(package.program).c_str());
  return kBadUsage;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", package.program, error.what());
  return kFailed;
}

}  // namespace AOTPACK_NAMESPACE
