package graph

import "github.com/aotpack/aotpack/aot/tensor"

type (
	// Call runs a user's kernel, which gets each argument as a dense, row-major buffer of its
	// DType. It has no value of its own: the buffers that it writes are its Results.
	Call struct {
		Site int // numbers the model's calls
		// Reads is how many of Args the kernel only reads. The rest are what results start as.
		Reads int
		// Starts has, for each result, the index in Args of its first contents, or -1 for none.
		// That is how a kernel changes a tensor in place while the graph stays pure.
		Starts []int
		// Each result's type and shape. Even one that nothing reads needs a buffer.
		DTypes []tensor.DType
		Shapes []Shape
	}

	// Result is the Index-th buffer that its argument, a Call, writes; or that result of a Loop or an If.
	Result struct{ Index int }
)

func (Call) primitive()   {}
func (Result) primitive() {}
