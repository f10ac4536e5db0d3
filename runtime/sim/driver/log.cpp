// A log of the driver's calls that holds no address or handle, so that two programs' can be
// compared.
#include <stdio.h>
#include <stdlib.h>

#include "driver/state.h"

namespace sim {
namespace {

void log_to(const char* path) {
  Log& log = state().log;
  if (log.file) fclose(log.file);
  log = {path && *path ? fopen(path, "we") : nullptr};
}

__attribute__((constructor)) void open_log() { log_to(getenv("AOTPACK_SIM_LOG")); }

}  // namespace

bool is_logging() { return state().log.file != nullptr; }

void note(const std::string& detail) {
  if (is_logging()) state().log.details += " " + detail;
}

void note_graph(Handle executable) {
  if (!is_logging()) return;
  auto& numbers = state().log.graph_numbers;
  note(format("graph=%zu", numbers.emplace(executable, numbers.size() + 1).first->second));
}

Result logged(const char* function, Result result) {
  Log& log = state().log;
  if (log.file) {
    fprintf(log.file, "%s%s%s\n", function, log.details.c_str(), result ? " failed" : "");
    fflush(log.file);
    log.details.clear();
  }
  return result;
}

// Starts a new log, or ends logging if the path is empty.
SIM_EXPORT void aotpack_sim_log_to(const char* path) {
  const std::lock_guard<std::mutex> lock(driver_mutex());
  log_to(path);
}

}  // namespace sim
