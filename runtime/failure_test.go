package runtime_test

import (
	"cmp"
	"errors"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/aotpack/aotpack/aot/tensor"
	"github.com/aotpack/aotpack/runtime"
)

// releasedBy pairs each function that acquires something with the one that releases it.
var releasedBy = map[string]string{
	"cuDevicePrimaryCtxRetain":    "cuDevicePrimaryCtxRelease_v2",
	"cuCtxPushCurrent_v2":         "cuCtxPopCurrent_v2",
	"cuModuleLoadData":            "cuModuleUnload",
	"cuMemAlloc_v2":               "cuMemFree_v2",
	"cuMemHostAlloc":              "cuMemFreeHost",
	"cuStreamCreate":              "cuStreamDestroy_v2",
	"cuEventCreate":               "cuEventDestroy_v2",
	"cuStreamBeginCapture_v2":     "cuStreamEndCapture",
	"cuStreamEndCapture":          "cuGraphDestroy",
	"cuGraphInstantiateWithFlags": "cuGraphExecDestroy",
}

// A ledger counts the driver's calls, and can make one fail.
type ledger struct {
	mu     sync.Mutex
	done   map[string]int
	total  int
	failAt int    // counting from 1
	failed string // the function that was made to fail
}

func watch(t testing.TB, pkg *runtime.Package) *ledger {
	l := &ledger{done: map[string]int{}}
	pkg.Intercept(t, device, l.intercept)
	return l
}

func (l *ledger) intercept(function string, call func() error) (err error) {
	l.mu.Lock()
	l.total++
	fail := l.total == l.failAt
	if fail {
		l.failed = function
	}
	l.mu.Unlock()
	// Nobody can do anything about a release that has no effect, so one that fails still has its effect.
	if !fail || releases(function) {
		if err = call(); err == nil {
			l.mu.Lock()
			l.done[function]++
			l.mu.Unlock()
		}
	}
	if fail {
		return &runtime.DriverError{Function: function, Code: 2, Text: "out of memory"}
	}
	return err
}

func releases(function string) bool {
	for release := range maps.Values(releasedBy) {
		if release == function {
			return true
		}
	}
	return false
}

func (l *ledger) count(function string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.done[function]
}

// live counts what has not been released, by the function that acquired it.
func (l *ledger) live() map[string]int {
	live := map[string]int{}
	for acquire, release := range releasedBy {
		if n := l.count(acquire) - l.count(release); n != 0 {
			live[acquire] = n
		}
	}
	return live
}

func (l *ledger) wantNothingLive(t *testing.T) {
	t.Helper()
	if live := l.live(); len(live) > 0 {
		t.Errorf("leaked %v; the function that was made to fail is %q", live, l.failed)
	}
}

// failEach calls scenario with the first of its driver calls failing, then the second, and so on.
func (l *ledger) failEach(t *testing.T, scenario func() error, check func(function string, err error)) {
	for n := 1; !t.Failed(); n++ {
		l.total, l.failAt, l.failed = 0, n, ""
		err := scenario()
		l.failAt = 0
		if l.failed == "" {
			noError(t, err)
			t.Logf("each of %d calls has failed", n-1)
			return
		}
		check(l.failed, err)
	}
}

// wantReported requires the failure of any function but one that destroys a temporary.
func wantReported(t *testing.T, function string, err error) {
	t.Helper()
	failure, ok := errors.AsType[*runtime.DriverError](err)
	if reported := ok && failure.Function == function && errors.Is(err, runtime.ErrOutOfMemory); !reported && function != "cuGraphDestroy" {
		t.Errorf("a failure of %s gave %v", function, err)
	}
}

// closeFully calls Close again if the first could not start.
func closeFully(value interface{ Close() error }) error {
	err := value.Close()
	if err != nil {
		_ = value.Close()
	}
	return err
}

func useEverything(t *testing.T, model *runtime.Model) error {
	ctx := t.Context()
	session, err := model.NewSession()
	if err != nil {
		return err
	}
	x, err := model.NewBuffer(tensor.Int64, 1)
	if err != nil {
		return err
	}
	y, err := model.NewBuffer(tensor.Float32, 1, width)
	if err != nil {
		return err
	}
	if err := x.Upload(inputs(1)["indices"]); err != nil {
		return err
	}
	in, out := deviceTensors{"indices": x.Tensor()}, deviceTensors{"y": y.Tensor()}
	return cmp.Or(
		errorOf(session.Run(ctx, inputs(1))), errorOf(session.Run(ctx, inputs(someIndices(50)...))),
		session.Enqueue(0, in, out), session.Enqueue(0, in, out), session.Wait(), session.RunDevice(ctx, in, out),
		errorOf(y.Download()), y.Close(), errorOf(model.Validate(ctx)), session.Close())
}

func TestFailuresLeakNothing(t *testing.T) {
	pkg := open(t, lookup{}.plan().Branched().Write(t, arch))
	load(t, pkg) // keeps the context, which is slow to make
	calls := watch(t, pkg)
	calls.failEach(t, func() error {
		model, err := pkg.Load(t.Context(), device)
		if err != nil {
			return err
		}
		return cmp.Or(useEverything(t, model), closeFully(model))
	}, func(function string, err error) {
		wantReported(t, function, err)
		calls.wantNothingLive(t)
	})
}

func TestFailureToMakeAPoolLeaksNothing(t *testing.T) {
	pkg := lookup{}.open(t)
	load(t, pkg) // keeps the context, which is slow to make
	calls := watch(t, pkg)
	calls.failEach(t, func() error {
		pool, err := pkg.NewPool(t.Context(), &runtime.PoolOptions{Devices: []string{device, device}, SessionsPerDevice: 1})
		if err != nil {
			return err
		}
		return closeFully(pool)
	}, func(function string, err error) {
		wantReported(t, function, err)
		calls.wantNothingLive(t)
	})
}

func TestSessionOutlivesFailures(t *testing.T) {
	pkg := open(t, lookup{}.plan().Branched().Write(t, arch))
	calls := watch(t, pkg)
	model := load(t, pkg)
	session, n := must(model.NewSession()), 1
	calls.failEach(t, func() error {
		n += n/3 + 1 // so that everything has to grow
		n %= 3000
		return errorOf(session.Run(t.Context(), inputs(someIndices(n)...)))
	}, func(string, error) { lookup{}.check(t, session, someIndices(n)...) })
	calls.failEach(t, func() error {
		// Timing may replay thousands of times, but has acquired all that it needs before that.
		if calls.failAt > 100 {
			return nil
		}
		return errorOf(session.Profile(t.Context(), inputs(1), time.Nanosecond))
	}, func(string, error) { lookup{}.check(t, session, 1) })
	noError(t, model.Close())
	calls.wantNothingLive(t)
}

func TestFailedSwapKeepsOldWeights(t *testing.T) {
	versions := []*runtime.Package{lookup{}.open(t), lookup{version: 1}.open(t)}
	calls := watch(t, versions[0])
	pool := newPool(t, versions[0], 1)
	current := 0
	calls.failEach(t, func() error { return pool.SwapWeights(t.Context(), versions[1-current]) }, func(_ string, err error) {
		if err == nil { // what failed was freeing the old weights
			current = 1 - current
		}
		for range pool.Devices() {
			lookup{version: current}.check(t, pool, 4, 2)
		}
	})
	noError(t, pool.Close())
	calls.wantNothingLive(t)
}
