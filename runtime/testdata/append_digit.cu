// Appends a digit to a number, which so records the order of launches. A 0 starts it anew.
extern "C" __global__ void append_digit(long long* number, int digit) {
  *number = digit == 0 ? 0 : *number * 10 + digit;
}
