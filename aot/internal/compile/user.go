package compile

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/nvrtc"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/internal/target"
	"github.com/aotpack/aotpack/aot/internal/userkernel"
	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/embed"
)

// userLaunch builds the launch of a user's kernel, whose image is then already compiled.
func (k *kernelSet) userLaunch(ctx context.Context, nests loop.Kernel, arch embed.Arch) (launch, error) {
	site := k.Sites[nests[0].Kind.(loop.Call).Site]
	candidates, err := site.Candidates(ctx, arch.String())
	if err != nil {
		return launch{}, err
	}
	index, tuned := k.Policy.Choose(policy.Decision{Kernel: site.Name(), Shape: site.Shape(), Architecture: arch.String()}, candidates, len(candidates))
	user, err := site.Build(ctx, arch.String(), candidates[index])
	if err != nil {
		return launch{}, fmt.Errorf("kernel %s, with %s: %w", site.Name(), candidates[index], err)
	}

	// An entry point that came compiled cannot be renamed, so it may meet its like.
	key := "user " + user.Name
	if k.sources[key] == nil {
		k.sources[key] = &source{name: user.Name, images: map[embed.Arch]*nvrtc.Result{}}
	}
	s := k.sources[key]
	if earlier := s.images[arch]; earlier != nil && !bytes.Equal(earlier.Image, user.Image) {
		return launch{}, fmt.Errorf("two different kernels have the entry %s; rename one", user.Name)
	}
	s.images[arch] = &nvrtc.Result{Image: user.Image}
	for name, text := range user.Files {
		if earlier, ok := k.userFiles[name]; ok && !bytes.Equal(earlier, text) {
			return launch{}, fmt.Errorf("kernel %s: two different files would be packaged as %s; rename one", site.Name(), name)
		}
		k.userFiles[name] = text
	}
	k.noteTuned(tuned, s)
	return launch{nests: nests, source: s, user: user}, nil
}

func (k *kernelSet) noteTuned(d *policy.Decision, s *source) {
	if d != nil && k.Tuned != nil {
		k.Tuned(*d, s.name)
	}
}

func (v *variant) userLaunch(l launch) *plan.Launch {
	nest, user := l.nests[0], l.user
	result := &plan.Launch{
		Kernel: v.userKernel(l), Grid: v.exprList(user.Grid[:]...), Block: user.Block[:], SharedBytes: v.expr(user.SharedBytes),
		Programmatic: user.Programmatic && target.For(v.arch).DependentLaunch, BytesMoved: v.expr(nest.BytesMoved()),
	}
	if slices.Max(user.Cluster[:]) > 1 {
		result.Cluster = user.Cluster[:]
	}
	for _, a := range user.Args {
		arg := &plan.Arg{}
		switch {
		case a.Kind == userkernel.Integer:
			arg.Value = &plan.Arg_Integer{Integer: v.expr(a.Integer)}
		case a.Kind == userkernel.Bits:
			arg.Value = &plan.Arg_Bits{Bits: a.Bits}
		case a.Kind == userkernel.Mapped:
			arg.Value = &plan.Arg_TensorMap{TensorMap: &plan.TensorMap{
				Buffer: v.buffer(nest.Kind.(loop.Call).Buffers[a.Buffer]), Dtype: uint32(a.Map.DType), Dims: v.exprList(a.Map.Dims...), Strides: v.exprList(a.Map.Strides...),
				Box: a.Map.Box, SwizzleBytes: a.Map.SwizzleBytes, L2PromotionBytes: a.Map.L2PromotionBytes,
			}}
		case a.Buffer == userkernel.ScratchBuffer:
			arg.Value = &plan.Arg_Buffer{Buffer: v.scratch(a.Text, user.ScratchBytes, v.stageOf(nest))}
		default:
			arg.Value = &plan.Arg_Buffer{Buffer: v.buffer(nest.Kind.(loop.Call).Buffers[a.Buffer])}
		}
		result.Args = append(result.Args, arg)
	}
	return result
}

// scratch adds a buffer at the end of what a stage has of this variant's arena.
func (v *variant) scratch(name string, size sym.Expr, stage int) uint32 {
	if size.Uses(target.Multiprocessors) { // An arena's size cannot depend on the device.
		_, most := size.Bounds()
		size = sym.Const(most)
	}
	v.Buffers = append(v.Buffers, &plan.Buffer{Name: name, Offset: v.expr(v.arena.Stages[stage]), Bytes: v.expr(size)})
	v.arena.Stages = graph.With(v.arena.Stages, stage, v.arena.Stages[stage].Add(size.RoundUp(256)))
	v.WorkspaceBytes = v.expr(v.arena.Stages[0])
	return uint32(len(v.Buffers) - 1)
}

func (v *variant) userKernel(l launch) uint32 {
	user, arch := l.user, v.arch.String()
	if _, ok := v.kernels[l.source]; !ok {
		k := &plan.Kernel{Name: user.Name, SourcePath: user.SourcePath}
		for _, param := range user.Params {
			k.ParamSizes = append(k.ParamSizes, param.Size)
		}
		v.kernels[l.source], v.Kernels = uint32(len(v.Kernels)), append(v.Kernels, k)
		maps.Copy(v.files, user.Files)
	}
	if k := v.Kernels[v.kernels[l.source]]; k.ImageFor(arch) == nil {
		image := &plan.Image{
			Architecture: arch, Path: path.Join("kernels", arch, user.Name+".cubin"), Options: user.Options, Compiler: user.Compiler,
			Registers: uint32(user.Registers), StaticSharedBytes: uint32(user.StaticSharedBytes), SpillBytes: uint32(user.SpillBytes),
		}
		if user.IsPTX {
			image.Path = path.Join("kernels", arch, user.Name+".ptx")
		}
		k.Images, v.files[image.Path] = append(k.Images, image), user.Image
	}
	return v.kernels[l.source]
}
