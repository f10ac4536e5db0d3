package aot

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLongStepsReportOffATerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		o := Options{Log: &log}
		step := func(what string, total int, length time.Duration) {
			p := o.progress(what, total)
			defer p.Done()
			p.Add(1)
			time.Sleep(length)
		}
		step("quick", 4, time.Second)
		step("counted", 4, 25*time.Second)
		step("open", 0, 15*time.Second)
		time.Sleep(time.Minute)
		if want := "counted: 25% after 10s\ncounted: 25% after 20s\nopen: 10s so far\n"; log.String() != want {
			t.Errorf("got %q, want %q", log.String(), want)
		}
	})
}
