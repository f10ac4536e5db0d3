// Appends a digit, which may be 0, to a number.
extern "C" __global__ void push_digit(long long* number, int digit) {
  *number = *number * 10 + digit;
}
