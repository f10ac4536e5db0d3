package eval

import "golang.org/x/sys/cpu"

// quickDots does what dots does for the first of b's rows, and returns for how many. It is some three
// times as fast as gonum, which takes one pair of rows at a time, and adds the terms in the same order.
func quickDots(m, n, k int, a, b, c []float32, stride int) (done int) {
	if !cpu.X86.HasAVX || k == 0 || k%16 != 0 {
		return 0
	}
	for ; done+4 <= n; done += 4 {
		for i := range m {
			fourDots((*[4]float32)(c[i*stride+done:]), a[i*k:][:k], b[done*k:][:4*k])
		}
	}
	return done
}

// fourDots multiplies a row, whose length is a positive multiple of 8, by four adjacent columns.
//
//go:noescape
func fourDots(c *[4]float32, row, columns []float32)
