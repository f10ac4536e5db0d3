// Epilogues that fold along rows, as what is left of a norm between two products does. They are for
// WarpEpilogue and DirectEpilogue, in which a team of neighbouring lanes shares a row's columns.
//
//   with_row_values(of_row, epilogue)
//
// Each team calls of_row(int batch, int m) for each of its rows, ahead of the first fetches. It
// returns a Vec of floats, which the epilogue gets as a last argument. The teams of
// gemm_wgmma_scouts.cuh may make those calls instead, and must for DirectEpilogue.
//
//   with_summary(epilogue, summarize)
//
// The epilogue returns a Vec of floats, one for each of its columns. The whole warp then calls
// summarize(int batch, int m, int n, values, bool present), so that it can shuffle. A lane that had
// no group in range is not present, and nor is any other whose group is in the same run of a row.
#pragma once

#include "aotpack/gemm.cuh"
#include "aotpack/ptx_mma.cuh"

namespace aotpack {

template <class Steps, class OfRow>
struct WithRowValues : Steps {
  OfRow of_row;
};

template <class Steps, class Summarize>
struct WithSummary : Steps {
  Summarize summarize;
};

template <class Steps, class OfRow>
__device__ __forceinline__ auto in_two_steps(WithRowValues<Steps, OfRow> hooks) {
  return hooks;
}

template <class Steps, class Summarize>
__device__ __forceinline__ auto in_two_steps(WithSummary<Steps, Summarize> hooks) {
  return hooks;
}

template <class OfRow, class Hook>
__device__ __forceinline__ auto with_row_values(OfRow of_row, Hook hook) {
  return WithRowValues<decltype(in_two_steps(hook)), OfRow>{in_two_steps(hook), of_row};
}

template <class Hook, class Summarize>
__device__ __forceinline__ auto with_summary(Hook hook, Summarize summarize) {
  return WithSummary<decltype(in_two_steps(hook)), Summarize>{in_two_steps(hook), summarize};
}

// The values of a lane's rows, of which it has Groups in each of Strips. Most epilogues have none.
template <class Hooks, int Strips, int Groups, class = void>
struct RowValues {
  __device__ __forceinline__ void find(const Hooks&, int, int, int, int) {}

  template <class... Arguments>
  __device__ __forceinline__ auto finish(const Hooks& hooks, int, int,
                                         const Arguments&... arguments) const {
    return hooks.finish(arguments...);
  }
};

template <class Hooks, int Strips, int Groups>
struct RowValues<Hooks, Strips, Groups, decltype(void(&Hooks::of_row))> {
  decltype(static_cast<const Hooks*>(nullptr)->of_row(0, 0)) values[Strips][Groups];

  __device__ __forceinline__ void find(const Hooks& hooks, int strip, int group, int batch, int m) {
    values[strip][group] = hooks.of_row(batch, m);
  }

  // Registers have no run-time index, and the compiler would make one of a choice that it can see.
  template <class... Arguments>
  __device__ __forceinline__ auto finish(const Hooks& hooks, int strip, int group,
                                         const Arguments&... arguments) const {
    auto row = values[0][group];
#pragma unroll
    for (int other = 1; other < Strips; ++other) {
#pragma unroll
      for (int i = 0; i < int(sizeof row / sizeof(float)); ++i) {
        const float value = bit_cast<float>(ptx::opaque(bit_cast<u32>(values[other][group][i])));
        row[i] = strip == other ? value : row[i];
      }
    }
    return hooks.finish(arguments..., row);
  }
};

// Calls finish() if the lane is present, and has the warp summarize what that returns.
template <class Hooks, class Finish>
__device__ __forceinline__ void finish_group(const Hooks&, int, int, int, bool present,
                                             Finish finish) {
  if (present) finish();
}

template <class Steps, class Summarize, class Finish>
__device__ __forceinline__ void finish_group(const WithSummary<Steps, Summarize>& hooks, int batch,
                                             int m, int n, bool present, Finish finish) {
  decltype(finish()) values = {};
  if (present) values = finish();
  hooks.summarize(batch, m, n, values, present);
}

}  // namespace aotpack
