package cuda

import (
	"fmt"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

// maxSelected is the most elements that are cheaper to find one by one than by ranking all.
const maxSelected = 64

func (e *emitter) scan(n *loop.Nest) (blocks sym.Expr) {
	e.include("aotpack/scan.cuh")
	row, length, cType := n.Axes[0], n.Inner.Extent(), valueType(n.Operands[0].DType)
	call := func(threads int) {
		e.rowTemplate(n, fmt.Sprintf("scan_row<%s, %d, %s>(%s,", cType, threads, e.indexType, e.index(length)), cType)
	}
	accesses := n.Accesses()
	if _, contiguous := contiguousIn(accesses, n.Inner); length.Typical() < 16 || (contiguous == 0 && row.Extent().Typical() >= blockThreads) {
		e.threadForEach(row, func() { call(1) })
		return row.Extent().CeilDiv(blockThreads)
	}
	e.Threads = teamFor(length)
	e.declare(row, "block")
	call(e.Threads)
	return row.Extent()
}

func (e *emitter) sort(n *loop.Nest) (blocks sym.Expr) {
	e.include("aotpack/sort.cuh")
	row, count, length := n.Axes[0], n.Axes[1].Extent(), n.Inner.Extent()
	order := fmt.Sprintf("%s, %t", valueType(n.Operands[0].DType), n.Kind.(loop.Sort).Descending)
	if count.Typical() <= maxSelected && length.Typical() > 32 {
		const rankedBytes = 16
		e.Threads = teamFor(length)
		e.SharedBytes = e.Threads / 32 * rankedBytes
		e.declare(row, "block")
		e.rowTemplate(n, fmt.Sprintf("select_first<%s, %d, %s>(%s, %s,", order, e.Threads, e.indexType, e.index(length), e.index(count)), "i64")
		return row.Extent()
	}
	element := sym.Index("element", row.Extent().Mul(length))
	e.threadForEach(element, func() {
		e.declare(row, "%s", e.index(element.Div(length)))
		e.rowTemplate(n, fmt.Sprintf("rank_element<%s, %s>(%s, %s, %s,", order, e.indexType, e.index(length), e.index(count), e.index(element.Mod(length))), "i64")
	})
	return element.Extent().CeilDiv(blockThreads)
}

func teamFor(length sym.Expr) int {
	return int(min(max(ceilPowerOfTwo(length.Typical()/4), 32), maxBlockThreads))
}

func (e *emitter) threadForEach(v sym.Expr, body func()) {
	e.declare(v, "block * %d + thread", blockThreads)
	if v.IsZero() {
		e.when("thread == 0", body)
	} else {
		e.when(e.below(v, blockThreads), body)
	}
}

// rowTemplate ends a call with the hooks that read an element of the row and store a result.
func (e *emitter) rowTemplate(n *loop.Nest, call, resultType string) {
	e.nested(call, ");", func() {
		e.nested(fmt.Sprintf("[&](%s k) {", e.indexType), "},", func() { e.returnValue(n.Operands[0]) })
		e.nested(fmt.Sprintf("[&](%s col, %s result) {", e.indexType, resultType), "}", func() {
			s := e.newScope(splitLoop(sym.Expr{}, 1))
			s.nameResults(loop.Stored(n.Stores), func(*loop.Value) string { return "result" })
			s.run(n.Stores, nil, nil)
		})
	})
}
