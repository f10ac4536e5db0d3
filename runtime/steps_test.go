package runtime_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// A digits plan has an output that lists its launches in the order in which they ran.
type digits struct {
	*plantest.Plan
	n                     plantest.Expr
	counter, left, goesOn plantest.Buffer
	order                 plantest.Buffer
	fault                 int32
}

// newDigits starts a plan that sets left to counter-1, and goesOn to whether that is positive.
func newDigits() *digits {
	p := &digits{Plan: plantest.New("digits")}
	p.n = p.Dim("n", 0, 2, 4)
	p.Input("x", tensor.Uint8, p.n)
	p.counter, p.order = p.Input("counter", tensor.Int32), p.Output("order", tensor.Int64)
	p.left, p.goesOn = p.Scratch("left", tensor.Int32), p.Scratch("goes on", tensor.Bool)
	p.fault = p.Fault("count", "Test", "unlucky")
	addKernels(p.Plan, "push_digit", "count_down", "fill")
	p.Launch(plantest.Launch{Kernel: "fill", Grid: []any{2}, Args: []any{p.order, int32(0)}})
	p.countDown(p.counter)
	return p
}

func (p *digits) countDown(from plantest.Buffer) {
	p.Launch(plantest.Launch{Kernel: "count_down", Args: []any{from, p.left, p.goesOn, plantest.Status{}, p.fault}})
}

// digit returns a function that adds a launch for each value, which is an int32 or a Trip.
func (p *digits) digit(values ...any) func() {
	return func() {
		for _, value := range values {
			p.Launch(plantest.Launch{Kernel: "push_digit", Args: []any{p.order, value}})
		}
	}
}

func digitInputs(n int64, counter int32) tensors {
	return tensors{"x": tensor.New(tensor.Uint8, n), "counter": must(tensor.Of([]int32{counter}))}
}

func wantOrder(t *testing.T, session *runtime.Session, n int64, counter int32, want int64) {
	t.Helper()
	if got := must(session.Run(t.Context(), digitInputs(n, counter)))["order"].Int(0); got != want {
		t.Errorf("with n=%d and the counter at %d, the launches ran in the order %d, want %d", n, counter, got, want)
	}
}

func TestCountedLoopsAreUnrolledIntoOneGraph(t *testing.T) {
	p := newDigits()
	p.digit(int32(9))()
	p.Loop(p.n.Sub(1), func() {
		p.digit(int32(8), plantest.Trip(0))()
		p.Loop(2, p.digit(plantest.Trip(1)))
	})
	pkg := open(t, p.Write(t, arch))
	calls, session := watch(t, pkg), must(load(t, pkg).NewSession())
	for n, want := range slices.Backward([]int64{9, 9, 9_8001, 9_8001_8101, 9_8001_8101_8201}) {
		wantOrder(t, session, int64(n), 0, want)
	}
	if captures, replays := calls.count("cuStreamEndCapture"), calls.count("cuGraphLaunch"); captures != 5 || replays != 5 {
		t.Errorf("5 runs made %d captures and %d replays", captures, replays)
	}
}

// predicates gives 7, then for each of up to n trips while the count lasts 1 or, if it has run out, 23.
func predicates() *digits {
	p := newDigits()
	p.digit(int32(7))()
	p.While(p.goesOn, p.n, func() {
		p.countDown(p.left)
		p.If(p.goesOn, p.digit(int32(1)), func() { p.Parallel(p.digit(int32(2), int32(3))) })
	})
	p.Loop(2, func() { p.If(p.goesOn, p.digit(plantest.Trip(0)), nil) })
	p.digit(int32(9))()
	return p
}

func TestPredicatesSteerGraphsThatAreCapturedOnce(t *testing.T) {
	pkg := open(t, predicates().Write(t, arch))
	calls, session := watch(t, pkg), must(load(t, pkg).NewSession())
	for counter, want := range []int64{7_9, 7_9, 7_23_9, 7_1_23_9, 7_11_23_9, 7_111_01_9, 7_111_01_9} {
		wantOrder(t, session, 3, int32(counter), want)
	}
	if captures := calls.count("cuStreamEndCapture"); captures != 7 {
		t.Errorf("a plan of 7 segments made %d captures", captures)
	}
	wantOrder(t, session, 0, 5, 7_01_9)

	replays := calls.count("cuGraphLaunch")
	_, err := session.Run(t.Context(), digitInputs(3, 15))
	if _, ok := errors.AsType[*runtime.FaultError](err); !ok || calls.count("cuGraphLaunch")-replays != 2 {
		t.Errorf("a fault in the first trip gave %v after %d graphs", err, calls.count("cuGraphLaunch")-replays)
	}
	wantOrder(t, session, 3, 3, 7_1_23_9)
}

func TestPredicatesOnACallersStreamAndInAFullCache(t *testing.T) {
	pkg := open(t, predicates().Write(t, arch))
	calls, model := watch(t, pkg), load(t, pkg)
	session, stream := must(model.NewSession()), model.NewStream(t)
	x, counter := must(model.NewBuffer(tensor.Uint8, 3)), must(model.NewBuffer(tensor.Int32))
	noError(t, counter.Upload(digitInputs(3, 3)["counter"]))
	for range runtime.MaxGraphs + 2 {
		order := must(model.NewBuffer(tensor.Int64))
		noError(t, session.Enqueue(stream, deviceTensors{"x": x.Tensor(), "counter": counter.Tensor()}, deviceTensors{"order": order.Tensor()}))
		if noError(t, session.Wait()); must(order.Download()).Int(0) != 7_1_23_9 {
			t.Fatalf("got the order %d", must(order.Download()).Int(0))
		}
	}
	if updates := calls.count("cuGraphExecUpdate_v2"); updates != 2*7 {
		t.Errorf("two evictions of 7 graphs made %d updates", updates)
	}
}

func TestAContextEndsAnEndlessLoop(t *testing.T) {
	p := newDigits()
	p.While(p.goesOn, int64(1)<<62, func() {})
	p.digit(int32(4))()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	session := p.Session(t, "sm_80")
	wantError(t, errorOf(session.Run(ctx, digitInputs(1, 5))), context.DeadlineExceeded)
	wantOrder(t, session, 1, 1, 4)
}

func TestTraceAndProfileFollowPredicates(t *testing.T) {
	session, in := predicates().Session(t, "sm_80"), digitInputs(3, 3)
	const want = "fill count_down push_digit count_down push_digit count_down push_digit push_digit push_digit"
	var traced, profiled []string
	noError(t, session.Trace(t.Context(), in, func(step runtime.Step) bool {
		traced = append(traced, step.Kernel)
		return true
	}))
	for _, l := range must(session.Profile(t.Context(), in, 0)) {
		profiled = append(profiled, l.Kernel)
	}
	if strings.Join(traced, " ") != want || !slices.Equal(traced, profiled) || must(session.Benchmark(t.Context(), in, 0)).Runs < 1 {
		t.Errorf("traced %v and profiled %v", traced, profiled)
	}
}

func TestFailuresInLoopsLeakNothing(t *testing.T) {
	pkg := open(t, predicates().Write(t, arch))
	calls, model := watch(t, pkg), load(t, pkg)
	var session *runtime.Session
	calls.failEach(t, func() (err error) {
		if session, err = model.NewSession(); err != nil {
			return err
		}
		return errorOf(session.Run(t.Context(), digitInputs(3, 3)))
	}, func(function string, err error) {
		if wantReported(t, function, err); session != nil {
			wantOrder(t, session, 3, 4, 7_11_23_9)
		}
	})
	noError(t, model.Close())
	calls.wantNothingLive(t)
}

// Runs of a rare variant must not keep evicting each other while old runs of another fill the cache.
func TestHotShapesStayInAFullCache(t *testing.T) {
	p := plantest.New("two_variants")
	n := p.Dim("n", 1, 2, 99)
	p.Input("x", tensor.Bool, n)
	y := p.Output("y", tensor.Int32, n)
	addKernels(p, "fill")
	p.Launch(plantest.Launch{Kernel: "fill", Grid: []any{n}, Args: []any{y, int32(1)}})
	p.Unless(n.Sub(3))
	p.Launch(plantest.Launch{Kernel: "fill", Grid: []any{n}, Args: []any{y, int32(2)}})
	pkg := open(t, p.Write(t, arch))
	calls, session := watch(t, pkg), must(load(t, pkg).NewSession())
	run := func(sizes ...int64) string {
		captures, updates := calls.count("cuStreamEndCapture"), calls.count("cuGraphExecUpdate_v2")
		for _, n := range sizes {
			must(session.Run(t.Context(), tensors{"x": tensor.New(tensor.Bool, n)}))
		}
		return strconv.Itoa(calls.count("cuStreamEndCapture")-captures) + " captures, " + strconv.Itoa(calls.count("cuGraphExecUpdate_v2")-updates) + " updates"
	}
	want := func(got, want string) {
		if t.Helper(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	run(99, 98, 1)
	for n := range int64(runtime.MaxGraphs - 3) {
		run(10 + n)
	}
	want(run(2), "1 captures, 1 updates") // of 1, although 99 is older
	want(run(99, 98), "0 captures, 0 updates")
	want(run(1, 2, 1, 2), "1 captures, 0 updates")
}
