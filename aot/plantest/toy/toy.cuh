// The toy language model. toy.go has the same constants and the same formula.
constexpr int kVocabulary = 101, kContext = 24, kPoison = 100;

struct Header {
  long long length, noise;
};

__device__ inline long long noise_of(float temperature, long long top_k, float top_p, float penalty,
                                     long long seed) {
  if (temperature == 0) return 0;
  return seed + 2 * int(temperature * 16) + 3 * top_k + 5 * int(top_p * 16) + 7 * int(penalty * 16);
}

__device__ inline bool append(long long id, Header& header, long long* history) {
  if (id == kPoison || header.length >= kContext) return false;
  history[header.length++] = id;
  return true;
}

// Reads the whole row, so that whatever an earlier sequence left there shows.
__device__ inline void predict(const Header& header, const long long* history, float* logits,
                               long long* next) {
  unsigned long long sum = (7 + header.noise) * header.length;
  for (int i = 0; i < kContext; ++i) sum += (i + 1) * history[i];
  *next = sum % kPoison;
  for (int id = 0; id < kVocabulary; ++id) logits[id] = id == *next;
}
