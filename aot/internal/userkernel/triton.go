package userkernel

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/triton"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/embed"
)

var tritonTypes = map[tensor.DType]string{
	tensor.Float16: "fp16", tensor.BFloat16: "bf16", tensor.Float32: "fp32", tensor.Float64: "fp64",
	tensor.Int8: "i8", tensor.Int16: "i16", tensor.Int32: "i32", tensor.Int64: "i64",
	tensor.Uint8: "u8", tensor.Uint16: "u16", tensor.Uint32: "u32", tensor.Uint64: "u64", tensor.Bool: "u1",
}

func (k *kernel) tritonKernel(target string) triton.Kernel {
	if arch, err := embed.ParseArch(target); err == nil {
		target = strconv.Itoa(arch.Capability())
	}
	return triton.Kernel{Path: k.sources[0], Function: k.Entry, Target: target}
}

// tritonSources returns what the declaration passes for each parameter, by position or by name.
func (k *kernel) tritonSources() map[string]any {
	parameters := k.description.Parameters
	sources, named := k.Args.(map[string]any)
	if named {
		for _, name := range slices.Sorted(maps.Keys(sources)) {
			if !slices.ContainsFunc(parameters, func(p triton.Parameter) bool { return p.Name == name }) {
				graph.Failf("args names %s, which is not a parameter of %s", name, k.Entry)
			}
		}
		return sources
	}
	if len(asList(k.Args)) > len(parameters) {
		graph.Failf("args has %d arguments, but %s has %d parameters", len(asList(k.Args)), k.Entry, len(parameters))
	}
	sources = map[string]any{}
	for i, source := range asList(k.Args) {
		sources[parameters[i].Name] = source
	}
	return sources
}

func (s *Site) tritonConfigs(ctx context.Context, target string) ([]config, error) {
	resolved, err := s.set.triton.Configure(ctx, s.tritonKernel(target), s.tritonCall(nil))
	var configs []config
	for index, r := range resolved {
		c := config{index: index, name: r.Name, values: map[string]any{}, notApplied: r.NotApplied}
		maps.Copy(r.Constants, r.Options)
		for name, v := range r.Constants {
			c.values[name] = v.Value
			if number, ok := v.Value.(json.Number); ok {
				n, _ := number.Int64()
				c.values[name] = sym.Const(n)
			}
		}
		configs = append(configs, c)
	}
	return configs, err
}

func (s *Site) buildTriton(ctx context.Context, target string, c config, symbol string) (*Launch, error) {
	compiled, err := s.set.triton.Compile(ctx, s.tritonKernel(target), s.tritonCall(&c), c.index, symbol)
	if err != nil {
		return nil, err
	}
	source, err := os.ReadFile(s.sources[0])
	if err != nil {
		return nil, err
	}
	l := &Launch{
		Binary: Binary{
			Name: symbol, Image: compiled.Binary, Assembly: compiled.Assembly,
			Compiler: "Triton " + s.description.Version, Options: assignments(c.values), SourcePath: "kernels/" + s.name + ".py",
		},
		Grid:  triple(s.scope.with(c.values), s.Grid, "grid"),
		Block: [3]uint32{uint32(compiled.Threads), 1, 1}, Cluster: [3]uint32{uint32(compiled.BlocksInCluster), 1, 1},
		SharedBytes: sym.Const(compiled.SharedBytes), Programmatic: compiled.Programmatic, Args: s.tritonArgs(compiled),
	}
	l.Files = map[string][]byte{l.SourcePath: source}
	l.Grid[0] = l.Grid[0].Scale(int64(compiled.BlocksInCluster))
	l.ScratchBytes = sym.Product(l.Grid[:]...).Scale(compiled.ScratchBytes)

	scratch := nullArg("no scratch")
	if compiled.ScratchBytes > 0 {
		scratch = Arg{Kind: Pointer, Text: "Triton's scratch", Buffer: ScratchBuffer, size: 8}
	}
	hidden := []Arg{scratch, nullArg("no profiler")}
	if IsAMD(target) {
		l.Args = append(l.Args, hidden...)
		l.describeAMD()
		return l, nil
	}
	if err := l.readTritonModule(target); err != nil {
		return nil, err
	}
	// How many hidden parameters there are depends on Triton's release.
	l.Args = append(l.Args, hidden[:min(max(len(l.Params)-len(l.Args), 0), len(hidden))]...)
	return l, nil
}

func (s *Site) tritonArgs(compiled *triton.Compiled) []Arg {
	var args []Arg
	integers := func(text string, dtype tensor.DType, list []sym.Expr) {
		for axis, e := range list {
			args = append(args, numberArg(fmt.Sprintf("%s[%d]", text, axis), typed{dtype, e}))
		}
	}
	layouts := compiled.Descriptors
	for _, arg := range s.args {
		d := arg.descriptor
		switch {
		case !slices.Contains(compiled.Parameters, arg.name):
		case arg.tensor == nil:
			args = append(args, numberArg(arg.name, arg.value.(typed)))
		case d == nil:
			args = append(args, s.pointerArg(arg.tensor))
		default:
			if len(layouts) > 0 {
				args, layouts = append(args, s.mapArg(arg, layouts[0].Box, layouts[0].SwizzleBytes())), layouts[1:]
			} else {
				args = append(args, s.pointerArg(arg.tensor))
				integers(arg.name+".shape", tensor.Int64, d.shape)
				integers(arg.name+".strides", tensor.Int64, d.strides)
				for _, flag := range compiled.DescriptorFlags {
					args = append(args, numberArg(arg.name+" "+flag, typed{tensor.Bool, boolValue(false)}))
				}
			}
			integers(arg.name+".shape", tensor.Int32, d.shape)
			integers(arg.name+".strides", tensor.Int64, d.strides)
		}
	}
	return args
}

func (l *Launch) readTritonModule(target string) error {
	arch, err := embed.ParseArch(target)
	if err != nil {
		return err
	}
	ptx, err := readPTX(l.Assembly, l.Name)
	if err != nil {
		return err
	}
	if !covers(ptx.arch, arch) {
		ptx.arch.PTX = arch.PTX
		return fmt.Errorf("the code that Triton makes for it runs only on %v, which --arch can name", ptx.arch)
	}
	cubin, err := readCubin(l.Image, l.Name)
	if l.Params, l.Resources = cubin.params, cubin.Resources; arch.PTX {
		l.Image, l.IsPTX, l.Resources = []byte(l.Assembly), true, Resources{}
	}
	return err
}
