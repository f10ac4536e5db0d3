package main

import (
	"context"
	"fmt"
	"iter"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/aotpack/aotpack/aot/toolchain/cache"
)

// TestReport runs testdata/report/browser.txt, which drives the page of inspect --html with these commands:
//
//	open  FILE
//	click SELECTOR
//	focus SELECTOR
//	keys  KEY...     types Down, Up, Home, End, Enter, or else the text itself
//	look  SELECTOR   prints the text of each element that matches and is scrolled into view
//
// Any message on the browser's console fails the command that caused it.
func TestReport(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a browser")
	}
	cacheRoot, err := cache.Root()
	if err != nil {
		t.Fatal(err)
	}
	b := startBrowser(t)
	testscript.Run(t, testscript.Params{
		Files: []string{"testdata/report/browser.txt"},
		Setup: func(env *testscript.Env) error {
			env.Setenv("AOTPACK_CACHE", cacheRoot)
			env.Setenv("AOTPACK_NVRTC", os.Getenv("AOTPACK_NVRTC"))
			env.Setenv("CXX", os.Getenv("CXX"))
			return os.CopyFS(env.WorkDir, os.DirFS("testdata/common"))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"onnx": writeModel, "replace": replaceText, "repeat": repeatLines,
			"open": b.open, "click": b.click, "focus": b.focus, "keys": b.keys, "look": b.look,
		},
	})
}

// repeat FILE COUNT writes each line that holds {i} so many times, with {i} counting from 0 and {j} from 1.
func repeatLines(ts *testscript.TestScript, _ bool, args []string) {
	count, err := strconv.Atoi(args[1])
	ts.Check(err)
	lines := slices.Collect(strings.Lines(ts.ReadFile(args[0])))
	first := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "{i}") })
	end := first + slices.IndexFunc(lines[first:], func(line string) bool { return !strings.Contains(line, "{i}") })
	text := strings.Join(lines[:first], "")
	for i := range count {
		text += strings.NewReplacer("{i}", strconv.Itoa(i), "{j}", strconv.Itoa(i+1)).Replace(strings.Join(lines[first:end], ""))
	}
	write(ts, args[0], []byte(text+strings.Join(lines[end:], "")))
}

type browser struct {
	tab         context.Context
	nextMessage func() (chromedp.ConsoleMessage, error, bool)
}

func findChromium(t *testing.T) string {
	for _, name := range []string{"chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") != "" {
		t.Fatal("Chromium is not on PATH")
	}
	t.Skip("Chromium is not on PATH")
	return ""
}

func startBrowser(t *testing.T) *browser {
	// chromedp adds --no-sandbox for root alone.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(findChromium(t)), chromedp.DisableGPU, chromedp.WindowSize(1366, 900), chromedp.StartTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	tab, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	if err := chromedp.Do(tab); err != nil {
		t.Fatal(err)
	}
	next, stop := iter.Pull2(chromedp.Console(tab))
	t.Cleanup(stop)
	return &browser{tab, next}
}

// do acts, lets the page draw, and then reads the console up to a message of its own.
func (b *browser) do(ts *testscript.TestScript, action chromedp.Action[chromedp.Void]) {
	const last = "the test has read this far"
	// A selector that matches nothing is waited for.
	ctx, cancel := context.WithTimeout(b.tab, time.Minute)
	defer cancel()
	ts.Check(chromedp.Do(ctx, action))
	_, err := chromedp.Run(ctx, chromedp.Evaluate[bool](
		fmt.Sprintf("new Promise(requestAnimationFrame).then(() => !console.log(%q))", last), chromedp.EvalAwaitPromise))
	ts.Check(err)
	message, err, _ := b.nextMessage()
	if ts.Check(err); message.Text != last {
		ts.Fatalf("the console says: %v", message)
	}
}

func (b *browser) open(ts *testscript.TestScript, _ bool, args []string) {
	b.do(ts, chromedp.Navigate((&url.URL{Scheme: "file", Path: ts.MkAbs(args[0])}).String()))
}

func (b *browser) click(ts *testscript.TestScript, _ bool, args []string) {
	b.do(ts, chromedp.Click(chromedp.CSS(args[0])))
}

func (b *browser) focus(ts *testscript.TestScript, _ bool, args []string) {
	b.do(ts, chromedp.Focus(chromedp.CSS(args[0])))
}

func (b *browser) keys(ts *testscript.TestScript, _ bool, args []string) {
	named := strings.NewReplacer("Down", kb.ArrowDown, "Up", kb.ArrowUp, "Home", kb.Home, "End", kb.End, "Enter", kb.Enter,
		"/", "/"+kb.Backspace) // Unlike a keyboard, chromedp types a key that the page has taken as a shortcut.
	b.do(ts, chromedp.KeyEvent(named.Replace(strings.Join(args, ""))))
}

func (b *browser) look(ts *testscript.TestScript, _ bool, args []string) {
	function, err := os.ReadFile("testdata/report/look.js")
	ts.Check(err)
	lines, err := chromedp.Run(b.tab, chromedp.Evaluate[[]string](fmt.Sprintf("(%s)(%q)", function, args[0])))
	ts.Check(err)
	for _, line := range lines {
		fmt.Fprintln(ts.Stdout(), line)
	}
	// Output, even if it is empty, replaces the previous command's.
	fmt.Fprint(ts.Stdout())
}
