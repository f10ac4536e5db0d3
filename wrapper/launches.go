package wrapper

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/tensor"
)

// launchExprs returns the expressions that a launch's text holds, apart from its buffers' offsets.
func launchExprs(l *plan.Launch) []uint32 {
	exprs := append(slices.Clone(l.Grid), l.SharedBytes)
	for _, arg := range l.Args {
		switch value := arg.Value.(type) {
		case *plan.Arg_Integer:
			exprs = append(exprs, value.Integer)
		case *plan.Arg_TensorMap:
			t := value.TensorMap
			exprs = append(append(append(exprs, t.Offset), t.Dims...), t.Strides...)
		}
	}
	return exprs
}

func takesTensorMap(l *plan.Launch) bool {
	return slices.ContainsFunc(l.Args, func(arg *plan.Arg) bool { return arg.GetTensorMap() != nil })
}

// A descriptor is a variable that a TMA helper initialises.
type descriptor struct {
	name, helper string
	args         []string
}

func (p *stepPrinter) launch(index int, l *plan.Launch) {
	p.list(fmt.Sprintf("// Launch %d: ", index), each(l.Nodes, p.nodeText), "", "//   ")

	var descriptors []descriptor
	args := make([]string, len(l.Args))
	for i, arg := range l.Args {
		if t := arg.GetTensorMap(); t != nil {
			descriptors = append(descriptors, p.descriptor(t))
			args[i] = descriptors[len(descriptors)-1].name
		} else {
			args[i] = p.scalar(arg, p.manifest.Kernels[l.Kernel].ParamSizes[i])
		}
	}
	kernel, grid := p.kernels[l.Kernel], p.grid(l)
	if len(descriptors) == 0 {
		p.launchCall(kernel, grid, args)
		return
	}
	// An empty tensor has no descriptor.
	head := fmt.Sprintf("if (const Grid grid = %s; !grid.empty()) {", grid)
	if !p.fits(head) {
		grid = p.declare("Grid", p.names.name(fmt.Sprint("grid_", index), "grid"), grid)
		head = fmt.Sprintf("if (!%s.empty()) {", grid)
	} else {
		grid = "grid"
	}
	p.block(head, func() {
		for _, d := range descriptors {
			p.call(fmt.Sprintf("const CUtensorMap %s = %s(", d.name, d.helper), d.args, ");")
		}
		p.launchCall(kernel, grid, args)
	}, "}")
}

func (p *stepPrinter) launchCall(kernel, grid string, args []string) {
	const head, hanging = "run.launch(", "           "
	if whole := fmt.Sprintf("%s%s, %s, %s);", head, kernel, grid, braces(args...)); p.fits(whole) {
		p.line("%s", whole)
		return
	}
	p.list(head, []string{kernel, grid}, ",", hanging)
	p.list(hanging+"{", args, "});", hanging+" ")
}

// nodeText ends in a quote, so that no backslash can continue the comment on the next line.
func (p *stepPrinter) nodeText(index uint32) string {
	node := p.manifest.Nodes[index]
	return fmt.Sprintf("%s %q", oneLine(node.OpType), node.Name)
}

func (p *stepPrinter) grid(l *plan.Launch) string {
	text := "Grid" + extent(p.exprs(l.Grid, "blocks")) + ".block" + extent(each(l.Block, decimal))
	if len(l.Cluster) > 0 {
		text += ".cluster" + extent(each(l.Cluster, decimal))
	}
	if !p.is(l.SharedBytes, 0) {
		text += ".shared(" + p.expr(l.SharedBytes, "shared_bytes") + ")"
	}
	if l.Programmatic {
		text += ".programmatic()"
	}
	return text
}

// extent returns x, y and z as arguments, without the ones that are the default.
func extent(sizes []string) string {
	for len(sizes) > 1 && sizes[len(sizes)-1] == "1" {
		sizes = sizes[:len(sizes)-1]
	}
	return "(" + strings.Join(sizes, ", ") + ")"
}

func (p *stepPrinter) scalar(arg *plan.Arg, bytes uint32) string {
	switch value := arg.Value.(type) {
	case *plan.Arg_Buffer:
		return p.buffer(value.Buffer)
	case *plan.Arg_Integer:
		size := p.expr(value.Integer, "size")
		if _, constant := p.constant(value.Integer); constant {
			return size
		}
		return narrowed(size, bytes)
	case *plan.Arg_Trip:
		return narrowed(p.trip(int(value.Trip)), bytes)
	case *plan.Arg_Bits:
		return fmt.Sprintf("%#x", value.Bits)
	}
	return "run.status()"
}

// narrowed has a value that varies checked against its parameter's width.
func narrowed(value string, bytes uint32) string {
	if bytes < 8 {
		return fmt.Sprintf("i%d(%s)", 8*bytes, value)
	}
	return value
}

func (p *stepPrinter) buffer(index uint32) string {
	if name, ok := p.buffers[index]; ok {
		return name
	}
	b := p.variant.Buffers[index]
	space, place := strings.ToLower(b.Space.String()), decimal(b.Index)
	if b.Space == plan.Buffer_ARENA {
		place = p.expr(b.Offset, "offset")
	}
	p.buffers[index] = p.declare("Address", p.names.name(b.Name, "buffer"), fmt.Sprintf("run.%s(%s)", space, place))
	return p.buffers[index]
}

// descriptor uses the simplest helper that can make t.
func (p *stepPrinter) descriptor(t *plan.TensorMap) descriptor {
	address := p.buffer(t.Buffer)
	name := p.names.name(address+"_map", "map")
	if !p.is(t.Offset, 0) {
		address = infix(phrase{address, atomPrecedence}, "+", p.phrase(t.Offset, "offset"), sumPrecedence).text
	}
	args := []string{address, dtypeConstant(t.Dtype)}
	dims, box, swizzle := p.exprs(t.Dims, "size"), each(t.Box, decimal), decimal(t.SwizzleBytes)
	switch {
	case len(dims) == 1 && t.SwizzleBytes == 0 && t.L2PromotionBytes == 0:
		return descriptor{name, "init1DTMADescriptor", append(args, dims[0], box[0])}
	case len(dims) == 2 && t.L2PromotionBytes == 128 && p.isProduct(t.Strides[0], t.Dims[0], tensor.DType(t.Dtype).Size()):
		return descriptor{name, "init2DTMADescriptor", append(args, dims[1], dims[0], box[1], box[0], "/*swizzle_bytes=*/"+swizzle)}
	}
	return descriptor{name, "initTMADescriptor", append(args,
		"/*dims=*/"+braces(dims...), "/*strides=*/"+braces(p.exprs(t.Strides, "stride")...), "/*box=*/"+braces(box...),
		braces("/*swizzle_bytes=*/"+swizzle, "/*l2_promotion_bytes=*/"+decimal(t.L2PromotionBytes)))}
}

// isProduct reports whether product is plainly expr times factor.
func (p *stepPrinter) isProduct(product, expr uint32, factor int) bool {
	if value, ok := p.constant(expr); ok {
		return p.is(product, value*int64(factor))
	}
	e := p.m.Exprs[product]
	return e.Op == plan.Expr_MUL && (e.A == expr && p.is(e.B, int64(factor)) || e.B == expr && p.is(e.A, int64(factor)))
}
