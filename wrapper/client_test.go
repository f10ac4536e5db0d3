package wrapper_test

import (
	"flag"
	"path/filepath"
	"testing"

	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/wrapper/wrappertest"
)

var fullStress = flag.Bool("stress", false, "have TestClientOnTheGPU make 100,000 runs and 1,000 loads")

const addressSanitizer = "-fsanitize=address,undefined -fno-sanitize-recover=all"

// A client is the program in testdata/client, and the packages that it takes.
type client struct {
	bench
	program  string
	packages []string
}

func newClient(t *testing.T, cxxFlags string, simulated bool) client {
	lookup := func(version int) *plantest.Plan {
		p := wrappertest.Lookup(t, "lookup", version)
		if simulated { // only there can driver calls be made to fail
			return p.Branched()
		}
		return p
	}
	second, foreign := lookup(2), lookup(2)
	second.Manifest.Weights.External = true
	foreign.Manifest.Main().Dims[0].Max++

	c := client{bench: newBench(t, lookup(1), "sm_80")}
	if simulated {
		c.environ = c.simulator(t)
	}
	damaged := wrappertest.Write(t, lookup(1), c.arch)
	flipByte(t, filepath.Join(damaged, "weights/lookup_weights.o"), 1<<20)
	c.packages = []string{c.dir, wrappertest.Write(t, second, c.arch), damaged, wrappertest.Write(t, foreign, c.arch)}
	c.program = filepath.Join(build(t, "testdata/client", cxxFlags, "-DPACKAGE="+c.dir), "client")
	return c
}

func (c client) play(t *testing.T, scenario string, args ...string) {
	t.Helper()
	t.Log(c.run(t, c.program, append(append([]string{scenario}, c.packages...), args...)...))
}

// The sanitizers run on the simulator even if there is a GPU, whose driver does not suit them.

func TestClientUnderASan(t *testing.T) {
	slow(t)
	c := newClient(t, addressSanitizer, true)
	t.Run("calls", func(t *testing.T) { c.play(t, "calls") })
	t.Run("failures", func(t *testing.T) { c.play(t, "failures") })
	t.Run("stress", func(t *testing.T) { c.play(t, "stress", "240", "10") })
}

func TestClientUnderTSan(t *testing.T) {
	slow(t)
	newClient(t, "-fsanitize=thread", true).play(t, "stress", "240", "3")
}

func TestClientOnTheGPU(t *testing.T) {
	if device, _ := plantest.Target("sm_80"); device == "sim" && !*fullStress {
		t.Skip("there is no GPU")
	}
	slow(t)
	flags, size := "", []string{"400", "20"}
	if *fullStress {
		flags, size = "-O2", []string{"100000", "1000"}
	}
	c := newClient(t, flags, false)
	t.Run("calls", func(t *testing.T) { c.play(t, "calls") })
	t.Run("stress", func(t *testing.T) { c.play(t, "stress", size...) })
}
