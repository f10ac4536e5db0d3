package wrapper_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/plan"
	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

// A run of "steer" that starts from this hash faults before its first predicate.
const faultingHash = 0

// The entry "sized" takes the shape of its table from remainders of the hash.
const rowsDivisor, mostRows, columnsDivisor = 13, 11, 3

// flow returns a model whose state is a hash of all its launches. The entry "steer" has every kind
// of loop and branch. The entry "plain" has two variants, branches, a launch that odd sizes skip,
// and a workspace that grows with the size. The entry "sized" measures twice, and its workspace
// grows on the way. Its kernels do not wait for the ones before them, so
// their launches may be programmatic only on the simulator.
func flow(t *testing.T, programmatic bool) *plantest.Plan {
	p := plantest.New("flow")
	p.Kernel("mix", readFile(t, "testdata/mix.cu"))
	p.Kernel("fault_on", readFile(t, "testdata/fault_on.cu"))
	p.Kernel("remainder_of", readFile(t, "testdata/remainder.cu"))
	p.Kernel("spread", readFile(t, "testdata/spread.cu"))
	wrappertest.AddKernels(t, p, "fill")
	var n plantest.Expr
	var hash, flag, result plantest.Buffer
	entry := func(name string) {
		p.NewEntry(name)
		n = p.Dim("n", 0, 4, 256)
		p.Input("x", tensor.Uint8, n)
		hash, result, flag = p.State("hash", tensor.Int64), p.Output("result", tensor.Int64), p.Scratch("flag", tensor.Bool)
	}
	mix := func(values ...any) func() {
		return func() {
			for _, value := range values {
				p.Launch(plantest.Launch{Kernel: "mix", Programmatic: programmatic, Args: []any{hash, value, flag, result}})
			}
		}
	}

	entry("steer")
	p.Launch(plantest.Launch{Kernel: "fault_on", Args: []any{hash, int64(1), int64(faultingHash), plantest.Status{}, p.Fault("start", "Test", "no start")}})
	mix(plantest.Int32(n))()
	p.Loop(n.Min(3).Sub(1), func() {
		p.Loop(2, mix(plantest.Trip(0), plantest.Trip(1)))
		p.If(flag, mix(int32(10)), mix(int32(11), int32(12)))
	})
	p.While(flag, n, func() {
		p.Loop(2, mix(plantest.Trip(1)))
		p.If(flag, mix(int32(20)), nil)
	})
	mix(int32(30))()

	entry("plain")
	left, right := p.Scratch("left", tensor.Int32, n), p.Scratch("right", tensor.Int32, n)
	fill := func(buffer plantest.Buffer, blocks plantest.Expr) func() {
		return func() { p.Launch(plantest.Launch{Kernel: "fill", Grid: []any{blocks}, Args: []any{buffer, int32(1)}}) }
	}
	for variant := range int32(2) {
		mix(plantest.Int32(n))()
		p.Parallel(fill(left, n), fill(right, n.Add(1).Sub(n.CeilDiv(2).Mul(2)).Min(n)))
		if mix(variant)(); variant == 0 {
			p.Unless(n.Sub(20))
		}
	}

	entry("sized")
	size, kept := p.Scratch("size", tensor.Int64), p.Scratch("kept", tensor.Int32)
	measure := func(name string, divisor, most int64) plantest.Expr {
		mix(plantest.Int32(n))()
		p.Launch(plantest.Launch{Kernel: "remainder_of", Args: []any{hash, divisor, size, kept}})
		return p.Measure(name, most, size)
	}
	fill(kept, p.Size(1))()
	rows := measure("rows", rowsDivisor, mostRows)
	fill(p.Scratch("wide", tensor.Int32, rows, 100), rows)()
	columns := measure("columns", columnsDivisor, columnsDivisor)
	p.Entry.Guards = append(p.Entry.Guards, &plan.Guard{Slack: rows.Add(columns).Sub(2).Index, Message: "too few"})
	p.Launch(plantest.Launch{Kernel: "spread", Grid: []any{rows.Mul(columns)}, Args: []any{kept, p.Output("table", tensor.Int32, rows, columns)}})
	return p
}

// A flowRun is a run of an entry on n elements, with its output in one of several places.
type flowRun struct {
	entry    string
	n, place int
}

// flowResults returns what the runs give on one state. A fault gives -1, and resets the state. A table
// adds its elements, and a thousand for each row.
func flowResults(runs []flowRun) (results []int64) {
	var hash int
	mix := func(values ...int) {
		for _, value := range values {
			hash = (hash*31 + value + 1) % 1000003
		}
	}
	flag := func() bool { return hash%4 != 0 }
	for _, r := range runs {
		switch {
		case r.entry == "plain" && r.n >= 20:
			mix(r.n, 0)
		case r.entry == "plain":
			mix(r.n, 1)
		case r.entry == "sized":
			mix(r.n)
			rows := hash % rowsDivisor
			mix(r.n)
			if columns := hash % columnsDivisor; rows > mostRows || rows+columns < 2 {
				results, hash = append(results, -1), 0
			} else {
				size := rows * columns // The table counts up from 3.
				results = append(results, int64(hash+1000*rows+size*(size+5)/2))
			}
			continue
		case hash == faultingHash:
			results = append(results, -1)
			continue
		default:
			mix(r.n)
			for trip := range min(r.n, 3) - 1 {
				if mix(trip, 0, trip, 1); flag() {
					mix(10)
				} else {
					mix(11, 12)
				}
			}
			for trip := 0; trip < r.n && flag(); trip++ {
				if mix(0, 1); flag() {
					mix(20)
				}
			}
			mix(30)
		}
		results = append(results, int64(hash))
	}
	return results
}

// flowRuns returns many more different runs than a cache holds, of which some come often. The sizes
// rise, and for a while there is only one entry.
func flowRuns() []flowRun {
	random, runs := rand.New(rand.NewPCG(1, 6)), []flowRun{{"steer", 2, 0}}
	for i := range 900 {
		r := flowRun{"plain", random.IntN(8 + i/150*12), random.IntN(16)}
		if random.IntN(4) == 0 && i/100 != 5 {
			r.entry, r.n = "steer", r.n%6
		} else if random.IntN(6) == 0 && i/100 != 5 {
			r.entry, r.n, r.place = "sized", r.n%2, 0
		}
		if random.IntN(3) == 0 {
			r = runs[max(0, len(runs)-1-random.IntN(40))]
		}
		runs = append(runs, r)
	}
	return runs
}

// checkReplay builds the program in testdata/replay, and checks what it gives for the runs.
func checkReplay(t *testing.T, b bench, cxxFlags string, runs []flowRun) {
	program := filepath.Join(build(t, "testdata/replay", cxxFlags, "-DPACKAGE="+b.dir), "replay")
	t.Run("cannot be captured", func(t *testing.T) { b.run(t, program) })
	var args []string
	for _, r := range runs {
		args = append(args, r.entry, fmt.Sprint(r.n), fmt.Sprint(r.place))
	}
	if got, want := fmt.Sprint(strings.Fields(b.run(t, program, args...))), fmt.Sprint(flowResults(runs)); got != want {
		t.Errorf("C++ gives\n%s\nand not\n%s", got, want)
	}
}

func TestLoopsAndBranchesOnTheGPU(t *testing.T) {
	if device, _ := plantest.Target("sm_80"); device == "sim" {
		t.Skip("there is no GPU")
	}
	slow(t)
	checkReplay(t, newBench(t, flow(t, false), "sm_80"), "", flowRuns())
}

func TestBothEnginesLoopBranchAndCacheAlike(t *testing.T) {
	slow(t)
	b, runs := simulated(t, flow(t, true), "sm_90"), flowRuns()
	cppLog, goLog := filepath.Join(t.TempDir(), "cpp"), filepath.Join(t.TempDir(), "go")
	b.environ = append(b.environ, "AOTPACK_SIM_LOG="+cppLog)
	checkReplay(t, b, addressSanitizer, runs)
	if got, want := replayInGo(t, b, runs, goLog), flowResults(runs); !slices.Equal(got, want) {
		t.Errorf("Go gives\n%v\nand not\n%v", got, want)
	}

	inCPP, inGo := graphCalls(t, cppLog), graphCalls(t, goLog)
	for i := range max(len(inCPP), len(inGo)) {
		if i >= min(len(inCPP), len(inGo)) || inCPP[i] != inGo[i] {
			around := func(calls []string) string { return strings.Join(calls[max(0, i-8):min(len(calls), i+8)], "\n") }
			t.Fatalf("the executors' calls differ at %d. C++ makes\n%s\nand Go makes\n%s", i, around(inCPP), around(inGo))
		}
	}
	all := strings.Join(inCPP, "\n")
	for _, call := range []string{"cuGraphInstantiate", "cuGraphExecUpdate", "cuGraphExecDestroy", "programmatic"} {
		if count := strings.Count(all, call); count < 100 {
			t.Errorf("the runs have %s only %d times", call, count)
		}
	}
}

// graphCalls returns the calls of a log that capture, make, update, launch or destroy graphs, up to
// the last launch. The order in which a closing session destroys its graphs is no part of the policy.
func graphCalls(t *testing.T, log string) []string {
	calls := regexp.MustCompile(`(?m)^cu(Graph|Launch|Stream(Begin|End)Capture).*$`).FindAllString(readFile(t, log), -1)
	for !strings.HasPrefix(calls[len(calls)-1], "cuGraphLaunch") {
		calls = calls[:len(calls)-1]
	}
	return calls
}

// replayInGo does what testdata/replay does.
func replayInGo(t *testing.T, b bench, runs []flowRun, log string) (results []int64) {
	model := b.loadOnSimulator(t)
	controls, err := b.simulatedDevice(t).Controls()
	must(t, err)
	controls.LogTo(log)
	defer controls.LogTo("")

	session, err := model.NewSession()
	must(t, err)
	state, err := model.NewState()
	must(t, err)
	x, err := model.NewBuffer(tensor.Uint8, 256)
	must(t, err)
	places := make([]*runtime.Buffer, 16)
	for i := range places {
		places[i], err = model.NewBuffer(tensor.Int64)
		must(t, err)
	}
	for _, r := range runs {
		input := x.Tensor()
		input.Shape[0] = int64(r.n)
		outputs := map[string]runtime.DeviceTensor{"result": places[r.place].Tensor()}
		err := session.Call(r.entry, state).RunDevice(t.Context(), map[string]runtime.DeviceTensor{"x": input}, outputs)
		if _, faulted := errors.AsType[*runtime.FaultError](err); faulted {
			must(t, state.Reset())
			results = append(results, -1)
			continue
		}
		must(t, err)
		result, err := places[r.place].Download()
		must(t, err)
		sum := result.Int(0)
		if on, ok := outputs["table"]; ok {
			table, err := model.Download(on)
			must(t, err)
			sum += 1000 * table.Shape[0]
			for i := range table.Len() {
				sum += table.Int(i)
			}
		}
		results = append(results, sum)
	}
	return results
}
