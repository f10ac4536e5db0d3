package triton

// A Kernel is a @triton.jit function as one target sees it.
type Kernel struct {
	Path     string `json:"path"`
	Function string `json:"function"`
	// Target is a compute capability, such as "90", or an AMD processor, such as "gfx942".
	Target string `json:"target"`
}

// A Description is what a kernel says of itself.
type Description struct {
	Version    string      `json:"version"` // Triton's
	Parameters []Parameter `json:"parameters"`
	// Imports has the paths of the user's modules that lie in the kernel's folder or below it.
	Imports []string `json:"imports"`
	// From @triton.autotune: names of parameters.
	Keys         []string `json:"keys"`
	RestoreValue []string `json:"restore_value"`
	ResetToZero  []string `json:"reset_to_zero"`
}

// A Parameter is one of the Python function's.
type Parameter struct {
	Name     string `json:"name"`
	Constant bool   `json:"constant"`
	Type     string `json:"type"` // if it is annotated with one, such as "i64"
}

// A Value is what a build knows of an argument, a constant or an option.
type Value struct {
	// Type is Triton's name for an argument's: "i32", "*fp16", "tensordesc<fp16[64,64]>", "constexpr".
	Type string `json:"type,omitempty"`
	// Value is a number, a bool, a string or nil.
	Value any  `json:"value"`
	Float bool `json:"float,omitempty"`
	// Expression stands for an integer that only a run knows.
	Expression string `json:"expression,omitempty"`
	// Multiple divides the integer.
	Multiple int64 `json:"multiple,omitempty"`
	// Of a tensor.
	Shape    []Value `json:"shape,omitempty"`
	ItemSize int     `json:"item_size,omitempty"`
}

// A Call is how a kernel is to be launched.
type Call struct {
	Arguments map[string]Value `json:"arguments"`
	// Configs, if there are any, replace those of @triton.autotune.
	Configs []map[string]Value `json:"configs,omitempty"`
	// Settings are constants and options that hold for every config.
	Settings map[string]Value `json:"settings,omitempty"`
}

// A Config is one way to compile a call, with its heuristics resolved.
type Config struct {
	// Name lists the config's own entries.
	Name      string           `json:"name"`
	Constants map[string]Value `json:"constants"`
	Options   map[string]Value `json:"options"`
	// NotApplied names the options that only another vendor's compiler has.
	NotApplied []string `json:"not_applied"`
}

// Compiled is a kernel's binary, and how to launch it.
type Compiled struct {
	Binary   []byte `json:"binary"`   // a cubin, or AMD's code object
	Assembly string `json:"assembly"` // PTX, or AMD's
	// Parameters names those that did not become constants. The binary takes several values for
	// each descriptor, and after them all a pointer to scratch memory and perhaps a null one.
	Parameters      []string `json:"parameters"`
	Threads         int      `json:"threads"`
	BlocksInCluster int      `json:"blocks_in_cluster"`
	SharedBytes     int64    `json:"shared_bytes"`
	ScratchBytes    int64    `json:"scratch_bytes"` // for each block
	Programmatic    bool     `json:"programmatic"`
	// Descriptors has an entry for each descriptor argument if the target has TMA, and none if not.
	Descriptors []Descriptor `json:"descriptors"`
	// DescriptorFlags describes the booleans that follow a descriptor's strides if the target lacks TMA.
	DescriptorFlags []string `json:"descriptor_flags"`
}

// A Descriptor is the tensor map that the compiled code expects, which is not always the one that
// the block shape suggests.
type Descriptor struct {
	Box     []uint32 `json:"block_size"` // outermost first
	Swizzle int      `json:"swizzle"`    // the driver's enumeration
}

// SwizzleBytes returns 0, 32, 64 or 128.
func (d Descriptor) SwizzleBytes() uint32 {
	if d.Swizzle == 0 {
		return 0
	}
	return 16 << d.Swizzle
}
