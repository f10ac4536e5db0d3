// What the attention templates share: the problem, its hooks, and the order of its tiles.
//
//   attention_mma<Config>(
//       {batch, 12, length, length}, 0.125f,
//       [&](int batch, int head, int query, int d) { return q + ...; },
//       [&](int batch, int head, int key, int d) { return k + ...; },
//       [&](int batch, int head, int key, int d) { return v + ...; },
//       keep_scores,
//       [&](int batch, int head, int query) { return KeyRange{0, query + 1}; },
//       [&](int batch, int head, int query, int d, const Vec<float, 4>& out) { ... });
//
// computes softmax(scores(scale * Q K')) V without ever storing the scores. The first three hooks
// find Q, K and V, which are contiguous along d. They are called out of range too.
//
// The fourth is keep_scores, which needs a positive scale, or adds masks, biases and the like:
//
//   Vec<float, N> scores(int batch, int head, int query, int key, Vec<float, N> scaled)
//
// N is Config::kScoreLanes, which is 1 or 2 and divides size.keys and key. The hook is called only
// in range, but perhaps more than once, so it must have no effects.
//
// Where a mask is data, the fourth may be surveyed(survey, bare, scores). survey(batch, head,
// query) returns a MaskSurvey, and bare is the hook for a row that it finds clear.
//
// The fifth is all_keys, or gives the keys that a query sees. The others score minus infinity, and
// whole tiles of them are skipped. Neither end of the range may fall as the query rises.
//
// The last gets each run of Config::kLanes outputs, which are 1, 2 or 4, once. A row whose softmax
// is undefined, as when all its scores are minus infinity, is NaN, or 0 under
// Config::kZeroMaskedRows.
//
// The templates wait for the prior grid and release the next one themselves.
#pragma once

#include "aotpack/prelude.cuh"

namespace aotpack {

// Only keys may be 0. Everything is inlined, so pass literals wherever sizes are known.
struct AttentionSize {
  int batch, heads, queries, keys;
};

// From begin up to, but without, end. It may be empty, or reach outside the keys.
struct KeyRange {
  int begin, end;
};

struct KeepScores {};
struct AllKeys {};
constexpr KeepScores keep_scores;
constexpr AllKeys all_keys;

constexpr int kSurveyedQueries = 64;

struct MaskSurvey {
  int begin, end;  // The keys outside these have no weight for the query.
  bool is_clear;   // The mask changes the weight of none inside them.
  // The same range for all kSurveyedQueries from the multiple of that at or before the query.
  int group_begin, group_end;
};

template <class Survey, class Bare, class Scores>
struct Surveyed : Scores {
  Survey survey;
  Bare bare;
};

template <class Survey, class Bare, class Scores>
__device__ __forceinline__ Surveyed<Survey, Bare, Scores> surveyed(Survey survey, Bare bare,
                                                                   Scores scores) {
  return {scores, survey, bare};
}

namespace attention {

template <class Scores>
constexpr bool kIsSurveyed = false;
template <class Survey, class Bare, class Scores>
constexpr bool kIsSurveyed<Surveyed<Survey, Bare, Scores>> = true;

// Config::kTileQueries queries of one head, and the tiles of keys that they see.
struct Tile {
  int batch, head, query;
  int first_key, steps;
};

template <class Config, class Scores, class Keys>
struct Problem : Config {
  static constexpr bool kKeepsScores = kSameType<Scores, KeepScores>;
  static constexpr bool kSurveyed = kIsSurveyed<Scores>;
  static constexpr bool kSeesAllKeys = kSameType<Keys, AllKeys>;
  static constexpr bool kEvenTiles = kSeesAllKeys && !kSurveyed;

  AttentionSize size;
  float scale;
  Scores scores;
  Keys keys;

  // A query past the last one stands in for it.
  __device__ __forceinline__ int clamped(int query) const {
    return size.queries % Config::kTileQueries == 0 ? query : min(query, size.queries - 1);
  }

  __device__ __forceinline__ KeyRange visible(const Tile& tile, int query) const {
    if constexpr (kSeesAllKeys) {
      return {0, size.keys};
    } else {
      const KeyRange range = keys(tile.batch, tile.head, clamped(query));
      return {min(max(range.begin, 0), size.keys), max(min(range.end, size.keys), 0)};
    }
  }

  // The keys that have weight for any of a tile's queries.
  __device__ __forceinline__ KeyRange needed(const Tile& tile) const {
    KeyRange range = {visible(tile, tile.query).begin,
                      visible(tile, tile.query + Config::kTileQueries - 1).end};
    if constexpr (kSurveyed) {
      KeyRange found = {size.keys, 0};
#pragma unroll
      for (int row = 0; row < Config::kTileQueries; row += kSurveyedQueries) {
        const MaskSurvey survey = scores.survey(tile.batch, tile.head, clamped(tile.query + row));
        found = {min(found.begin, survey.group_begin), max(found.end, survey.group_end)};
      }
      range = {max(range.begin, found.begin), min(range.end, found.end)};
    }
    return range;
  }

  __device__ __forceinline__ int tile_count() const {
    return size.batch * size.heads * ceil_div(size.queries, Config::kTileQueries);
  }

  // Numbers the tiles head by head, and looks at no mask. It reads no memory.
  __device__ __forceinline__ Tile whole_tile(u32 index) const {
    const u32 per_head = ceil_div(size.queries, Config::kTileQueries), head = index / per_head;
    return {int(head / size.heads), int(head % size.heads),
            int(index % per_head) * Config::kTileQueries, 0,
            ceil_div(size.keys, Config::kTileKeys)};
  }

  // Tiles are numbered through one band of heads after another, so that K and V stay in L2 while
  // they are needed. In a band the last queries come first, since under a causal mask they take
  // longest; where tiles are all alike, a band is one head.
  __device__ __forceinline__ u32 heads_in_band() const {
    constexpr u32 kCachedKeys = (16 << 20) / (2 * (Config::kHeadSize + Config::kValueSize));
    if constexpr (kEvenTiles) return 1;
    const int filled = visible(Tile{}, size.queries - 1).end;  // of a cache, by the first head
    return max(kCachedKeys / max(filled, Config::kTileKeys), 1u);
  }

  // Unless there are no keys at all, a tile has at least one step.
  __device__ __forceinline__ Tile tile(u32 index) const {
    constexpr u32 kKeys = Config::kTileKeys;
    const u32 per_head = ceil_div(size.queries, Config::kTileQueries);
    const u32 band_start = index / per_head / heads_in_band() * heads_in_band();
    const u32 band_heads =
        kEvenTiles ? 1 : min(size.batch * size.heads - band_start, heads_in_band());
    const u32 in_band = index - band_start * per_head;
    const u32 head = band_start + in_band % band_heads;
    Tile tile = {int(head / size.heads), int(head % size.heads),
                 int(per_head - 1 - in_band / band_heads) * Config::kTileQueries};

    const KeyRange range = needed(tile);
    const u32 begin = max(min(range.begin, size.keys - 1), 0) & -16, end = range.end;
    tile.steps = max(int(ceil_div(end - min(begin, end), kKeys)), int(size.keys > 0));
    // Steps start at multiples of kKeys, unless that takes one more. None passes the multiple that
    // follows the end.
    tile.first_key = min(begin, max(int(ceil_div(end, kKeys)) - tile.steps, 0) * kKeys);
    return tile;
  }
};

}  // namespace attention
}  // namespace aotpack
