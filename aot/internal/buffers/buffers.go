// Package buffers decides which states are updated where they lie.
//
// Until then a program is pure: a state's new value has a buffer of its own, which Replaces the old.
// That leaves fusion only reads after writes to respect. Here, and in the passes that follow, a
// write must also wait for the reads of what it overwrites.
package buffers

import (
	"slices"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/policy"
	"github.com/aotpack/aotpack/aot/internal/sym"
	"github.com/aotpack/aotpack/aot/plan"
)

// maxCopies is how many states one launch copies back.
const maxCopies = 16

// UpdateInPlace gives each new value the memory of the state that it replaces, if the kernels that need the
// old one can run first. Any other stays in the arena, and is copied over the old at the end of the run.
func UpdateInPlace(program *loop.Program, p policy.Policy) {
	kernels := program.Kernels()
	var copies loop.Kernel
	for _, next := range writtenStates(kernels) {
		if next.Replaces == nil {
			p.Explainf(policy.InPlace, "%q is updated in place, by a scatter", next.Name)
			continue
		}
		old, ordered := next.Replaces, readersFirst(kernels, next)
		old.Holds = next.Holds
		if reader := lateReader(ordered, next); reader != nil {
			p.Explainf(policy.InPlace, "%q is copied back at the end, since %s still reads its old value",
				old.Name, loop.Describe(program.Sources, reader.Origins))
			next.Space, next.Index, next.Replaces = plan.Buffer_ARENA, 0, nil
			copies = append(copies, copyBack(program.Pool, kernels, next, old))
		} else {
			p.Explainf(policy.InPlace, "%q is updated in place", old.Name)
			kernels = ordered
			merge(program.Pool, kernels, next, old)
		}
	}
	program.Steps = nil
	for _, kernel := range slices.AppendSeq(kernels, slices.Chunk(copies, maxCopies)) {
		program.Steps = append(program.Steps, kernel)
	}
}

func writtenStates(kernels []loop.Kernel) (found []*loop.Buffer) {
	for _, n := range slices.Concat(kernels...) {
		for _, buffer := range n.Writes() {
			if buffer.Space == plan.Buffer_STATE && !slices.Contains(found, buffer) {
				found = append(found, buffer)
			}
		}
	}
	return found
}

func writes(buffer *loop.Buffer) func(*loop.Nest) bool {
	return func(n *loop.Nest) bool { return slices.Contains(n.Writes(), buffer) }
}

func firstWriter(kernels []loop.Kernel, buffer *loop.Buffer) int {
	return slices.IndexFunc(kernels, func(k loop.Kernel) bool { return slices.ContainsFunc(k, writes(buffer)) })
}

// readersFirst puts off the first kernel that writes next, with all that must follow it, until
// after the last that reads the old value.
func readersFirst(kernels []loop.Kernel, next *loop.Buffer) []loop.Kernel {
	first, end := firstWriter(kernels, next), len(kernels)
	for end > first+1 && !slices.ContainsFunc(kernels[end-1], func(n *loop.Nest) bool { return slices.Contains(n.Reads(), next.Replaces) }) {
		end--
	}
	early, late := slices.Clone(kernels[:first]), []loop.Kernel(nil)
	read, written := map[*loop.Buffer]bool{}, map[*loop.Buffer]bool{next: true}
	mustFollow := func(n *loop.Nest) bool {
		return slices.ContainsFunc(n.Reads(), func(b *loop.Buffer) bool { return written[b] }) ||
			slices.ContainsFunc(n.Writes(), func(b *loop.Buffer) bool { return written[b] || read[b] })
	}
	for _, k := range kernels[first:end] {
		if !slices.ContainsFunc(k, mustFollow) {
			early = append(early, k)
			continue
		}
		late = append(late, k)
		for _, n := range k {
			for _, b := range n.Reads() {
				read[b] = true
			}
			for _, b := range n.Writes() {
				written[b] = true
			}
		}
	}
	return slices.Concat(early, late, kernels[end:])
}

// lateReader returns a nest that may read the old value after the new one is written, or nil.
func lateReader(kernels []loop.Kernel, next *loop.Buffer) *loop.Nest {
	writers := slices.DeleteFunc(slices.Concat(kernels...), func(n *loop.Nest) bool { return !writes(next)(n) })
	for _, n := range slices.Concat(kernels[firstWriter(kernels, next):]...) {
		if slices.Contains(n.Reads(), next.Replaces) && (len(writers) > 1 || n != writers[0] || !readsWhereItWrites(n, next)) {
			return n
		}
	}
	return nil
}

// readsWhereItWrites reports whether each element of the old value is read once, by the thread that
// then replaces it. A reduction may read a row again, or give it to several threads.
func readsWhereItWrites(n *loop.Nest, next *loop.Buffer) bool {
	stores := slices.DeleteFunc(slices.Clone(n.Stores), func(s loop.Store) bool { return s.Buffer != next })
	if len(stores) != 1 || n.IsScatter() || (!loop.Is[loop.Pointwise](n) && !loop.Is[loop.Contraction](n)) {
		return false
	}
	return !slices.ContainsFunc(n.Loads(), func(v *loop.Value) bool {
		return v.Buffer == next.Replaces && (v.Index != stores[0].Index || slices.Contains(n.Operands, v))
	})
}

// merge makes every nest use old in place of next.
func merge(pool *loop.Pool, kernels []loop.Kernel, next, old *loop.Buffer) {
	r := pool.Rewriter(nil)
	r.Rule = func(v *loop.Value) *loop.Value {
		if v.Op == loop.Load && v.Buffer == next {
			return pool.Load(old, v.DType, v.Index, v.Mask)
		}
		return v
	}
	rename := func(list []*loop.Buffer) {
		for i := range list {
			if list[i] == next {
				list[i] = old
			}
		}
	}
	for _, n := range slices.Concat(kernels...) {
		if call, ok := n.Kind.(loop.Call); ok {
			rename(call.Buffers)
			rename(call.Reads)
		} else if writes(next)(n) || slices.Contains(n.Reads(), next) {
			for i, operand := range n.Operands {
				n.Operands[i] = r.Value(operand)
			}
			n.Stores = r.Stores(n.Stores)
			for i := range n.Stores {
				if n.Stores[i].Buffer == next {
					n.Stores[i].Buffer = old
				}
			}
		}
	}
}

func copyBack(pool *loop.Pool, kernels []loop.Kernel, next, old *loop.Buffer) *loop.Nest {
	nests, i := slices.Concat(kernels...), sym.Index("i", old.Size)
	return &loop.Nest{
		Kind: loop.Pointwise{}, Axes: []sym.Expr{i}, Origins: nests[slices.IndexFunc(nests, writes(next))].Origins,
		Stores: []loop.Store{{Buffer: old, Index: i, Value: pool.Load(next, next.DType, i, loop.Mask{})}},
	}
}
