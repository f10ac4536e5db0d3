package eval

// Most of a model's maps are float32 arithmetic, which gives the same bits without the way through
// float64, and sooner.

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

func isSingleArithmetic(fn graph.Fn, args []*array) bool {
	return slices.Contains([]graph.Fn{graph.Add, graph.Sub, graph.Mul, graph.Div, graph.Min, graph.Max}, fn) &&
		args[0].dtype == tensor.Float32 && args[1].dtype == tensor.Float32
}

func isSingleFunction(fn graph.Fn, result *array, args []*array) bool {
	return unaryFloat[fn] != nil && args[0].dtype == tensor.Float32 && result.dtype == tensor.Float32
}

// transformSingles fills result, which is row-major.
func transformSingles(fn graph.Fn, result, x *array) {
	f := unaryFloat[fn]
	walk([]*array{result, x}, func(longest int) visitor {
		buffer := make([]float32, longest)
		return func(n int, runs []run) {
			to, from := elements[float32](result)[runs[0].start:][:n], singles(runs[1], buffer[:n])[:n]
			if fn == graph.Round { // Called by name, it is one instruction.
				for i, v := range from {
					to[i] = float32(math.RoundToEven(float64(v)))
				}
				return
			}
			for i, v := range from {
				to[i] = float32(f(float64(v)))
			}
		}
	})
}

// applyToSingles fills result, which is row-major.
func applyToSingles(fn graph.Fn, result, x, y *array) {
	walk([]*array{result, x, y}, func(longest int) visitor {
		buffer := make([]float32, 2*longest)
		return func(n int, runs []run) {
			combineSingles(fn, elements[float32](result)[runs[0].start:][:n], singles(runs[1], buffer[:n]), singles(runs[2], buffer[n:][:n]))
		}
	})
}

// singles returns as many of a run's elements as buffer holds, and uses that unless they are adjacent.
func singles(from run, buffer []float32) []float32 {
	stored := elements[float32](from.of)
	switch from.stride {
	case 1:
		return stored[from.start:][:len(buffer)]
	case 0:
		buffer[0] = stored[from.start]
		for filled := 1; filled < len(buffer); filled *= 2 {
			copy(buffer[filled:], buffer[:filled])
		}
	default:
		loadFrom[float32](buffer, from)
	}
	return buffer
}

func combineSingles(fn graph.Fn, to, x, y []float32) {
	x, y = x[:len(to)], y[:len(to)]
	switch fn {
	case graph.Add:
		for i := range to {
			to[i] = x[i] + y[i]
		}
	case graph.Sub:
		for i := range to {
			to[i] = x[i] - y[i]
		}
	case graph.Mul:
		for i := range to {
			to[i] = x[i] * y[i]
		}
	case graph.Div:
		for i := range to {
			to[i] = x[i] / y[i]
		}
	case graph.Min:
		for i := range to {
			to[i] = min(x[i], y[i])
		}
	default:
		for i := range to {
			to[i] = max(x[i], y[i])
		}
	}
}
