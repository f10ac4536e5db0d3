// Prints the last argument of each launch of a plan, given its two dimensions.
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "aotpack/plan.h"

using namespace AOTPACK_NAMESPACE;

struct Printer final : Run {
  Address input(size_t) const override { return 0; }
  Address output(size_t) const override { return 0; }
  Address state(size_t) const override { return 0; }
  Address weight(size_t) const override { return 0; }
  Address arena(int64_t) const override { return 0; }
  Address status() const override { return 0; }
  int64_t sm_count() const override { return 132; }
  void start_branch() override {}
  void join_branches() override {}
  void repeat_while(Address, int64_t, Steps) override {}
  void if_else(Address, Steps, Steps) override {}
  void measure(std::initializer_list<Address>) override {}
  void launch(size_t, const Grid&, std::initializer_list<Arg> args) override {
    std::printf("%" PRId64 "\n", args.end()[-1].value());
  }
};

int main(int, char** argv) {
  const int64_t dims[] = {std::atoi(argv[1]), std::atoi(argv[2])};
  Printer printer;
  kPlan.entries[0].choose_variant(0, dims).launch(printer, dims);
}
