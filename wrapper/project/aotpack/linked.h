// The kernels and weights that are linked into the library.
#pragma once

#include <string_view>

#include "aotpack/plan.h"

namespace AOTPACK_NAMESPACE {

// Returns a kernel's image once it has matched its checksum, or null if the architecture has none.
const char* linked_image(const Plan& plan, size_t architecture, size_t kernel);

// Returns the weights, whose blocks are yet to be checked. They must not be external.
std::string_view linked_weights(const Plan& plan);
void check_linked_block(const Plan& plan, size_t index, std::string_view block);

// Compares every image, and the weights unless they are external, with their checksums.
void verify_linked(const Plan& plan);

}  // namespace AOTPACK_NAMESPACE
