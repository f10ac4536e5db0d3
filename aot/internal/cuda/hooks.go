package cuda

import (
	"fmt"
	"math"
	"strings"

	"github.com/aotpack/aotpack/aot/internal/loop"
	"github.com/aotpack/aotpack/aot/internal/sym"
)

func (e *emitter) useTemplate(header, config string) {
	e.include(header)
	e.definitions = strings.TrimSpace(config) + "\n\n"
}

// templateSizes prints a template's problem, whose sizes have 32 bits.
func (e *emitter) templateSizes(sizes ...sym.Expr) string {
	texts := make([]string, len(sizes))
	for i, size := range sizes {
		if largest(size) > math.MaxInt32 {
			e.err = fmt.Errorf("a matrix has %v rows or columns, which may be more than 2^31; narrow the range of its dimensions", size)
		}
		if texts[i] = e.index(size); e.indexType != "int" {
			texts[i] = "int(" + texts[i] + ")"
		}
	}
	return "{" + strings.Join(texts, ", ") + "}"
}

// hook prints a lambda of the named indices, and of extra. The templates pass no negative index;
// saying so makes division by a constant cheaper.
func (e *emitter) hook(indices []string, extra, end string, body func()) {
	text := e.aside(body)
	e.linef("[&](%s %s%s) {", e.indexType, strings.Join(indices, ", "+e.indexType+" "), extra)
	if strings.Contains(text, " / ") || strings.Contains(text, " % ") {
		e.linef("  assume(%s >= 0);", strings.Join(indices, " >= 0 && "))
	}
	e.code.WriteString(text)
	e.linef("}%s", end)
}

// declareVector numbers the vector whose first element a hook is given.
func (s *scope) declareVector() {
	if s.lanes > 1 {
		s.declare(s.vector, "%s / %d", s.of.Name(), s.lanes)
	}
}

func (e *emitter) returnValue(v *loop.Value) {
	s := e.newScope(splitLoop(sym.Expr{}, 1))
	s.run(nil, []*loop.Value{v}, nil)
	e.linef("return %s;", s.name(v))
}

// nameResults names what a template hands to the hook that computes roots.
func (s *scope) nameResults(roots []*loop.Value, name func(*loop.Value) string) {
	for _, v := range loop.Reachable(roots, nil) {
		if v.Op == loop.Result {
			s.names[v] = name(v)
		}
	}
}
