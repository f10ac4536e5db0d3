package wrapper

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aotpack/aotpack/aot/plan"
)

// launchesPerFunction bounds a function's stack frame, and keeps compile time linear.
const launchesPerFunction = 100

// A statement is a launch, a loop, a branch, a measure, or else a call of a function that holds its body.
type statement struct {
	launch  *plan.Launch
	loop    *plan.Loop
	branch  *plan.Branch
	measure *plan.Measure

	body, otherwise             []statement
	startsBranch, joinsBranches bool // before and after a launch of a parallel group
	first, launches             int  // the number of its first launch, and how many it holds
}

// A numbering counts the launches of a variant, as plan.Variant.Launches lists them.
type numbering struct{ next int }

func (n *numbering) statements(steps []*plan.Step) (statements []statement) {
	for _, step := range steps {
		s := statement{first: n.next}
		switch kind := step.Kind.(type) {
		case *plan.Step_Parallel:
			statements = append(statements, n.parallel(kind.Parallel)...)
			continue
		case *plan.Step_Launch:
			s = n.launch(kind.Launch)
		case *plan.Step_Loop:
			s.loop, s.body = kind.Loop, n.statements(kind.Loop.Body)
		case *plan.Step_Branch:
			s.branch, s.body, s.otherwise = kind.Branch, n.statements(kind.Branch.Then), n.statements(kind.Branch.Else)
		}
		s.launches = n.next - s.first
		statements = append(statements, s)
	}
	return split(statements)
}

func (n *numbering) launch(l *plan.Launch) statement {
	n.next++
	return statement{launch: l, first: n.next - 1, launches: 1}
}

func (n *numbering) parallel(group *plan.Parallel) (statements []statement) {
	for _, branch := range group.Branches {
		for i, l := range branch.Launches {
			s := n.launch(l)
			s.startsBranch = i == 0
			statements = append(statements, s)
		}
	}
	if len(statements) > 0 {
		statements[len(statements)-1].joinsBranches = true
	}
	return statements
}

// split moves the statements of a long list into functions. One that is too long by itself stays,
// since its own lists have been split.
func split(statements []statement) (calls []statement) {
	if len(statements) == 0 {
		return nil
	}
	if last := statements[len(statements)-1]; last.first+last.launches-statements[0].first <= launchesPerFunction {
		return statements
	}
	for len(statements) > 0 {
		call := statement{first: statements[0].first}
		for _, s := range statements {
			if call.launches+s.launches > launchesPerFunction {
				break
			}
			call.body, call.launches = append(call.body, s), call.launches+s.launches
		}
		if call.launches == 0 {
			calls, statements = append(calls, statements[0]), statements[1:]
		} else {
			calls, statements = append(calls, call), statements[len(call.body):]
		}
	}
	return calls
}

// A variantPrinter defines the functions workspace_NAME and launch_NAME for each stage.
type variantPrinter struct {
	entryPrinter
	variant *plan.Variant
}

func (v variantPrinter) print() {
	name := v.variant.Name
	v.out.blank()
	v.out.line("// ---- Variant %s, for %s ----", name, strings.Join(v.variant.Architectures, ", "))

	stages, numbers := v.variant.Stages(), new(numbering)
	for i, stage := range stages {
		workspace := newFunction(v.entry, []uint32{stage.WorkspaceBytes})
		workspace.line("return %s;", workspace.expr(stage.WorkspaceBytes, "bytes"))
		workspace.writeTo(v.out, "int64_t workspace_"+stageName(v.variant, i)+"(")

		statements := numbers.statements(stage.Steps)
		if stage.Measure != nil {
			statements = append(statements, statement{measure: stage.Measure})
		}
		v.define("launch_"+stageName(v.variant, i), statements, 0)
	}
	for i := len(stages) - 1; i > 0; i-- {
		v.out.blank()
		v.out.line("constexpr Variant k_%s%s;", stageName(v.variant, i), stageValue(v.variant, i))
	}
}

// define prints a function of statements that lie inside so many loops, after the functions that it
// calls. It returns the loops whose trips the function takes.
func (v variantPrinter) define(name string, statements []statement, loops int) (taken []int) {
	p := stepPrinter{function: newFunction(v.entry, v.exprsOf(statements, map[uint32]bool{})), variantPrinter: v, buffers: map[uint32]string{}}
	for range loops {
		p.trips = append(p.trips, &trip{name: p.names.name("trip", "")})
	}
	p.statements(statements)

	head := "void " + name + "(Run& run, "
	if !slices.ContainsFunc(statements, func(s statement) bool { return s.launches > 0 }) {
		head = "void " + name + "([[maybe_unused]] Run& run, "
	}
	for loop, t := range p.trips {
		if t.used {
			head, taken = head+"int64_t "+t.name+", ", append(taken, loop)
		}
	}
	p.writeTo(v.out, head)
	return taken
}

// exprsOf returns the expressions that the statements' text holds, as often as it holds them.
func (v variantPrinter) exprsOf(statements []statement, seenBuffers map[uint32]bool) (exprs []uint32) {
	for _, s := range statements {
		var buffers []uint32
		switch {
		case s.launch != nil:
			exprs, buffers = append(exprs, launchExprs(s.launch)...), s.launch.Buffers()
		case s.loop != nil:
			if exprs = append(exprs, s.loop.Count); s.loop.Predicate != nil {
				buffers = []uint32{*s.loop.Predicate}
			}
		case s.branch != nil:
			buffers = []uint32{s.branch.Predicate}
		case s.measure != nil:
			buffers = s.measure.Buffers
		default:
			continue
		}
		for _, index := range buffers {
			if b := v.variant.Buffers[index]; b.Space == plan.Buffer_ARENA && !seenBuffers[index] {
				seenBuffers[index], exprs = true, append(exprs, b.Offset)
			}
		}
		exprs = append(exprs, v.exprsOf(slices.Concat(s.body, s.otherwise), seenBuffers)...)
	}
	return exprs
}

// A stepPrinter prints the body of one function of a variant.
type stepPrinter struct {
	*function
	variantPrinter
	buffers map[uint32]string // the variables that are in scope
	trips   []*trip           // of the loops around the statement, from the outermost
}

// A trip is the variable that counts a loop's trips.
type trip struct {
	name string
	used bool
}

func (p *stepPrinter) trip(loop int) string {
	p.trips[loop].used = true
	return p.trips[loop].name
}

func (p *stepPrinter) statements(statements []statement) {
	for _, s := range statements {
		switch {
		case s.launch != nil:
			p.launchStatement(s)
		case s.loop != nil:
			p.loop(s)
		case s.branch != nil:
			p.branch(s)
		case s.measure != nil:
			p.measure(s.measure)
		default:
			name := fmt.Sprintf("launch_%s_from_%d", p.variant.Name, s.first)
			trips := each(p.define(name, s.body, len(p.trips)), p.trip)
			p.passesDims = true
			p.line("%s(%s);", name, strings.Join(slices.Concat([]string{"run"}, trips, []string{"dims"}), ", "))
		}
	}
}

func (p *stepPrinter) launchStatement(s statement) {
	p.paragraph()
	if s.startsBranch {
		p.line("run.start_branch();")
	}
	p.launch(s.first, s.launch)
	if s.joinsBranches {
		p.line("run.join_branches();")
	}
}

func (p *stepPrinter) loop(s statement) {
	p.paragraph()
	count, counter := p.expr(s.loop.Count, "trips"), new(trip)
	p.trips = append(p.trips, counter)
	defer func() { p.trips = p.trips[:len(p.trips)-1] }()
	if s.loop.Predicate != nil {
		p.line("run.repeat_while(%s, /*at_most=*/%s, [&] {", p.buffer(*s.loop.Predicate), count)
		p.inner(s.body)
		p.line("});")
		return
	}
	defer p.enterScope()()
	counter.name = p.names.name("trip", "")
	p.line("for (int64_t %s = 0; %[1]s < %s; ++%[1]s) {", counter.name, count)
	p.inner(s.body)
	p.line("}")
}

func (p *stepPrinter) branch(s statement) {
	p.paragraph()
	p.line("run.if_else(%s, [&] {", p.buffer(s.branch.Predicate))
	p.inner(s.body)
	if len(s.otherwise) == 0 {
		p.line("}, /*otherwise=*/[] {});")
		return
	}
	p.line("}, /*otherwise=*/[&] {")
	p.inner(s.otherwise)
	p.line("});")
}

// inner prints the statements of a block, whose variables end with it.
func (p *stepPrinter) inner(statements []statement) {
	defer p.enterScope()()
	outer := p.buffers
	p.buffers = maps.Clone(outer)
	p.depth++
	p.statements(statements)
	p.depth--
	p.buffers = outer
}
