//go:build !amd64

package eval

func quickDots(_, _, _ int, _, _, _ []float32, _ int) (done int) { return 0 }
