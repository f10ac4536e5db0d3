package userkernel

import (
	"math"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/embed"
)

// A Launch is a site's kernel for one target and config, and how to start it.
type Launch struct {
	Binary
	Grid           [3]sym.Expr
	Block, Cluster [3]uint32
	SharedBytes    sym.Expr
	Programmatic   bool
	Args           []Arg // one for each of Binary.Params
	// ScratchBytes is the size of the buffer that the kernel's compiler asks for.
	ScratchBytes sym.Expr
}

// A Binary is a compiled module with the files that it came from.
type Binary struct {
	Name string // of the entry point
	// Image is a cubin, or PTX if IsPTX. Assembly is for people, and empty for a user's cubin.
	Image    []byte
	IsPTX    bool
	Assembly string
	Params   []Param
	Resources
	// Compiler is empty unless it is Triton. Options lists constants too, as NAME=VALUE.
	Compiler string
	Options  []string
	// Files holds the source, at SourcePath, and what it includes, by their paths in the package.
	SourcePath string
	Files      map[string][]byte
}

// Resources are what a kernel needs of a multiprocessor, as far as they are known.
type Resources struct{ Registers, StaticSharedBytes, SpillBytes int }

// ScratchBuffer stands for the buffer of Launch.ScratchBytes in Arg.Buffer.
const ScratchBuffer = -1

// An Arg is the value of one parameter.
type Arg struct {
	Kind ArgKind
	// Text says what it is, for people.
	Text string
	// Buffer indexes the tensors that the call reads followed by its results.
	Buffer  int
	Integer sym.Expr
	Bits    uint64
	Map     *TensorMap

	size    uint32
	isFloat bool
}

// An ArgKind says which fields of an Arg count.
type ArgKind uint8

// The kinds of argument.
const (
	Pointer ArgKind = iota // Buffer
	Integer                // Integer
	Bits                   // Bits
	Mapped                 // Map, over Buffer
)

// A TensorMap has the meaning of plan.TensorMap: its lists start with the contiguous dimension.
type TensorMap struct {
	DType                          tensor.DType
	Dims, Strides                  []sym.Expr
	Box                            []uint32
	SwizzleBytes, L2PromotionBytes uint32
}

func (s *Site) pointerArg(t *operand) Arg {
	return Arg{Kind: Pointer, Text: t.name, Buffer: slices.Index(slices.Concat(s.reads, s.writes), t), size: 8}
}

func nullArg(text string) Arg { return Arg{Kind: Bits, Text: text, size: 8} }

func numberArg(text string, number typed) Arg {
	arg := Arg{Text: text, size: uint32(number.dtype.Size())}
	if e, ok := number.value.(sym.Expr); ok {
		arg.Kind, arg.Integer = Integer, e
		return arg
	}
	t := tensor.New(number.dtype)
	t.SetFloat(0, number.value.(float64))
	// PTX has no parameters of the narrow float types.
	arg.Kind, arg.isFloat = Bits, arg.size >= 4
	for i, b := range t.Data {
		arg.Bits |= uint64(b) << (8 * i)
	}
	return arg
}

// mapArg takes the box outermost first.
func (s *Site) mapArg(a argument, box []uint32, swizzleBytes uint32) Arg {
	m := &TensorMap{DType: a.tensor.dtype, SwizzleBytes: swizzleBytes, L2PromotionBytes: 128}
	for axis, size := range slices.Backward(a.descriptor.shape) {
		if len(m.Dims) > 0 {
			m.Strides = append(m.Strides, a.descriptor.strides[axis].Scale(int64(m.DType.Size())))
		}
		m.Dims, m.Box = append(m.Dims, size), append(m.Box, box[axis])
	}

	// The rules that depend on no size can be checked now, on a tensor of one element.
	probe := plan.Tiling{DType: m.DType, SwizzleBytes: int(swizzleBytes), Strides: slices.Repeat([]int64{16}, len(m.Strides))}
	for _, size := range m.Box {
		probe.Dims, probe.Box = append(probe.Dims, 1), append(probe.Box, int(size))
	}
	if err := probe.Check(0); err != nil {
		graph.Failf("the descriptor of %s: %v", a.tensor.name, err)
	}
	return Arg{Kind: Mapped, Text: "descriptor of " + a.tensor.name, Buffer: s.pointerArg(a.tensor).Buffer, Map: m, size: 128}
}

// checkArgs holds the arguments to the parameters that the binary really has.
func (l *Launch) checkArgs() {
	if len(l.Args) != len(l.Params) {
		graph.Failf("args has %d arguments, but the kernel has %d parameters", len(l.Args), len(l.Params))
	}
	for i, param := range l.Params {
		switch arg := l.Args[i]; {
		case arg.size != param.Size:
			graph.Failf("argument %d, %s, has %d bytes, but the kernel's parameter has %d", i+1, arg.Text, arg.size, param.Size)
		case param.Class == floatClass && !arg.isFloat:
			graph.Failf("argument %d, %s, is not floating-point, but the kernel's parameter is", i+1, arg.Text)
		case param.Class == integerClass && arg.isFloat:
			graph.Failf("argument %d, %s, is floating-point, but the kernel's parameter is not", i+1, arg.Text)
		}
	}
}

// checkLimits fails for a launch that no device of the architecture accepts.
func (l *Launch) checkLimits(arch embed.Arch) {
	volume := func(sizes [3]uint32) float64 { return float64(sizes[0]) * float64(sizes[1]) * float64(sizes[2]) }
	hasMap := slices.ContainsFunc(l.Args, func(a Arg) bool { return a.Kind == Mapped })
	switch shared := l.mostSharedBytes(); {
	case !l.SharedBytes.NonNegative():
		graph.Failf("shared is %v, which may be negative", l.SharedBytes)
	case shared > arch.SharedBytes():
		graph.Failf("it needs up to %d bytes of shared memory, and a block can have %d", shared, arch.SharedBytes())
	case volume(l.Block) > target.MaxBlockThreads || l.Block[2] > 64:
		graph.Failf("the block %v is beyond the limit of 1024 threads, with 64 along z", l.Block)
	case volume(l.Block)*float64(l.Registers) > target.MaxBlockRegisters:
		graph.Failf("a block %v with %d registers a thread does not fit a multiprocessor", l.Block, l.Registers)
	case volume(l.Cluster) > target.MaxClusterBlocks:
		graph.Failf("the cluster %v has more than 8 blocks", l.Cluster)
	case !target.For(arch).Clusters && (hasMap || volume(l.Cluster) > 1):
		graph.Failf("descriptors and clusters need compute capability 9.0")
	}
	for axis, size := range l.Cluster {
		if !l.Grid[axis].MultipleOf(int64(size)) {
			graph.Failf("the grid's size %v must be a multiple of the cluster's %d; write it as %[2]d * cdiv(…, %[2]d)", l.Grid[axis], size)
		}
	}
}

// mostSharedBytes counts static and dynamic shared memory, at any shape.
func (l *Launch) mostSharedBytes() int {
	_, dynamic := l.SharedBytes.Bounds()
	return int(min(dynamic, math.MaxInt32)) + l.StaticSharedBytes
}

// triple pads one to three sizes with ones.
func triple(s scope, source any, what string) [3]sym.Expr {
	sizes := [3]sym.Expr{sym.One, sym.One, sym.One}
	if list := s.integers(source); copy(sizes[:], list) < len(list) {
		graph.Failf("%s has more than three sizes", what)
	}
	return sizes
}

func knownTriple(s scope, source any, what string) [3]uint32 {
	sizes := triple(s, source, what)
	return [3]uint32(knownSizes(sizes[:], what))
}
