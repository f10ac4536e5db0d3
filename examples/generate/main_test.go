package main

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/aotpack/aotpack/aot/plantest"
	"github.com/aotpack/aotpack/runtime"
)

func TestStreamsWhatFollowsThePrompt(t *testing.T) {
	prompt, err := readIDs(strings.NewReader("3 1\n4\r\n1 5"))
	if err != nil {
		t.Fatal(err)
	}
	device, arch := plantest.Target("sm_80")
	var out bytes.Buffer
	if err := stream(t.Context(), &out, plantest.Toy().Write(t, arch), device, prompt, &runtime.GenerateOptions{MaxTokens: new(6)}); err != nil {
		t.Fatal(err)
	}
	got, err := readIDs(&out)
	if want := plantest.ToyTokens([]int64{3, 1, 4, 1, 5}, 6, 0); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
