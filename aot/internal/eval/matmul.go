package eval

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// tile is the side of the block of results that one call of BLAS computes. At this size gonum
// leaves the sharing of work to us.
const tile = 64

// A factor is a type that products are computed in.
type factor interface{ float32 | float64 | int64 }

// multiplying calls the one of three instances of a generic function that suits dtype, to fill a
// result from a dense x and from y as it is.
func multiplying(dtype tensor.DType, x, y *array, shape []int, single, double, integer func(result, x, y *array)) *array {
	if product(x.shape) == 0 || product(y.shape) == 0 {
		return splat(graph.Int(dtype, 0), shape)
	}
	stored, f := graph.Arithmetic(dtype), single
	if !dtype.IsFloat() {
		stored, f = tensor.Int64, integer
	} else if dtype == tensor.Float64 {
		f = double
	}
	result := newArray(stored, shape)
	f(result, forBLAS(x, stored), y)
	return result.dense(graph.Arithmetic(dtype))
}

// forBLAS returns a dense and aligned, as gonum's assembly needs it.
func forBLAS(a *array, dtype tensor.DType) *array {
	if a.isAligned() {
		return a.dense(dtype)
	}
	return a.clone(dtype)
}

func matmul(dtype tensor.DType, x, y *array, shape []int) *array {
	return multiplying(dtype, x, y, shape, matmulIn[float32], matmulIn[float64], matmulIn[int64])
}

// matmulIn transposes a tile's columns of y at a time, so that a weight is never copied whole.
func matmulIn[T factor](result, x, y *array) {
	last := len(result.shape) - 1
	multiplyColumns[T](result, x, func(columns *array, batch, first int) {
		start := y.offsetOf(batch*y.shape[last-1]*y.shape[last] + first)
		assign(columns, y.window(start, columns.shape, []int{y.strides[last], y.strides[last-1]}))
	})
}

// multiplyColumns has fill write some of the right operand's columns, each as a row.
func multiplyColumns[T factor](result, x *array, fill func(columns *array, batch, first int)) {
	last := len(result.shape) - 1
	m, n, k := result.shape[last-1], result.shape[last], x.shape[last]
	a, c := elements[T](x), elements[T](result)
	across := ceilDiv(n, tile)
	parallel(product(result.shape[:last-1])*across, m*k, func(from, to int) {
		columns := newArray(result.dtype, []int{min(tile, n), k})
		for item := from; item < to; item++ {
			batch, column := item/across, item%across*tile
			shape := []int{min(tile, n-column), k}
			fill(columns.window(0, shape, columns.strides), batch, column)
			dots(m, shape[0], k, a[batch*m*k:], elements[T](columns), c[batch*m*n+column:], n)
		}
	})
}

// dots sets c[i·stride + j] to the dot product of row i of a, which has m rows of length k, and
// row j of b, which has n. Unlike gonum's other forms of the product, this one skips no zeros, so
// 0 times infinity is NaN.
func dots[T factor](m, n, k int, a, b, c []T, stride int) {
	for row := 0; row < m; row += tile {
		rows, a, c := min(tile, m-row), a[row*k:], c[row*stride:]
		switch typed := any(c).(type) {
		case []float32:
			a, b := any(a).([]float32), any(b).([]float32)
			if done := quickDots(rows, n, k, a, b, typed, stride); done < n {
				gonum.Implementation{}.Sgemm(blas.NoTrans, blas.Trans, rows, n-done, k, 1, a, k, b[done*k:], k, 0, typed[done:], stride)
			}
		case []float64:
			gonum.Implementation{}.Dgemm(blas.NoTrans, blas.Trans, rows, n, k, 1, any(a).([]float64), k, any(b).([]float64), k, 0, typed, stride)
		case []int64:
			integerDots(rows, n, k, any(a).([]int64), any(b).([]int64), typed, stride)
		}
	}
}
