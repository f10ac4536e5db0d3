/* Types that all generating models packaged by aotpack share.
 * They never change: any release's copy of this file serves for every other. */
#ifndef AOTPACK_GENERATION_H_
#define AOTPACK_GENERATION_H_

#include <stdint.h>

/* Why a sequence has ended. Treat any value other than AOTPACK_FINISH_NONE as an end. */
typedef int32_t aotpack_finish;
enum {
  AOTPACK_FINISH_NONE = 0,
  AOTPACK_FINISH_STOP = 1,   /* its last token is a stop token */
  AOTPACK_FINISH_LENGTH = 2, /* it has max_tokens new tokens */
  AOTPACK_FINISH_CONTEXT = 3 /* its prompt and new tokens fill the context */
};

enum { AOTPACK_NO_TOKEN = -1 };

/* What a step gives one sequence. */
typedef struct aotpack_token {
  uint64_t sequence;
  int64_t id; /* AOTPACK_NO_TOKEN if the prompt alone filled the context */
  aotpack_finish finish;
} aotpack_token;

/* Takes a new token, and returns 0 for more. */
typedef int (*aotpack_token_callback)(int64_t id, void* user);

#endif /* AOTPACK_GENERATION_H_ */
