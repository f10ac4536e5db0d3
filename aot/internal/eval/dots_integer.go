package eval

import "slices"

// integerDots is dots for at most a tile of integers. Small ones, such as quantized values, are
// multiplied as float32, so few terms at a time that every sum is exact.
func integerDots(m, n, k int, a, b, c []int64, stride int) {
	const leastShared, vector, exactUpTo = 8, 16, 1 << 24
	a, b = a[:m*k], b[:n*k]
	terms := 0
	if min(m, n) >= leastShared { // With fewer, converting costs more than it saves.
		terms = int(exactUpTo/(magnitude(a)*magnitude(b))) / vector * vector
	}
	if terms == 0 {
		plainDots(m, n, k, a, b, c, stride)
		return
	}
	terms = min(terms, k)
	x, y, sums := make([]float32, m*terms), make([]float32, n*terms), make([]float32, m*n)
	for i := range m {
		clear(c[i*stride:][:n])
	}
	for first := 0; first < k; first += terms {
		count := min(terms, k-first)
		convertColumns(x[:m*count], a[first:], count, k)
		convertColumns(y[:n*count], b[first:], count, k)
		dots(m, n, count, x, y, sums, n)
		for i := range m {
			for j, sum := range sums[i*n:][:n] {
				c[i*stride+j] += int64(sum)
			}
		}
	}
}

// magnitude bounds the values' own, and is at least 1.
func magnitude(values []int64) float64 {
	return max(1, float64(slices.Max(values)), -float64(slices.Min(values)))
}

// convertColumns fills to with the first count elements of each row of from.
func convertColumns(to []float32, from []int64, count, rowLength int) {
	for row := range len(to) / count {
		for i, v := range from[row*rowLength:][:count] {
			to[row*count+i] = float32(v)
		}
	}
}

func plainDots(m, n, k int, a, b, c []int64, stride int) {
	for i := range m {
		for j := range n {
			var sum int64
			column := b[j*k:][:k]
			for l, x := range a[i*k:][:k] {
				sum += x * column[l]
			}
			c[i*stride+j] = sum
		}
	}
}
