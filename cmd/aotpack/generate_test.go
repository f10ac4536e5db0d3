package main

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/plantest"
)

// An impatientReader interrupts the command as soon as that has printed something.
type impatientReader struct {
	strings.Builder
	interrupt func()
}

func (r *impatientReader) Write(text []byte) (int, error) {
	r.interrupt()
	return r.Builder.Write(text)
}

func TestGenerateStreamsUntilInterrupted(t *testing.T) {
	device, arch := plantest.Target("sm_80")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	app, stdout, stderr := newApp(), &impatientReader{interrupt: interrupt}, new(strings.Builder)
	app.Writer, app.ErrWriter = stdout, stderr
	status := execute(ctx, app, []string{"aotpack", "generate", plantest.Toy().Write(t, arch), "--ids", "3,1", "--device", device})
	first := fmt.Sprintln(plantest.ToyTokens([]int64{3, 1}, 1, 0)[0])
	if status != exitFailure || stdout.String() != first || stderr.String() != "aotpack: interrupted\n" {
		t.Errorf("status %d, with %q and %q; want only the first token, %q", status, stdout, stderr, first)
	}
}
