package toolchain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aotpack/aotpack/aot/toolchain/cache"
)

// A pin is one exact release of a tool, as pip and conda know it. Fetching through the user's own
// client means that their mirrors, proxies and certificates apply.
type pin struct {
	title, version string
	// remedy says how to supply the tool by hand.
	remedy     string
	pip, conda distribution
}

type distribution struct {
	name string
	// file is the tool's path in the installed tree.
	file string
	// sha256 lists the accepted archives: x86-64 and AArch64 for pip, x86-64 for conda.
	sha256 []string
}

// A MissingError reports a tool that would have been fetched but for Settings.Offline.
type MissingError struct{ Tool, Remedy string }

func (e *MissingError) Error() string {
	return fmt.Sprintf("%s was not found, and --offline forbids fetching it; %s", e.Tool, e.Remedy)
}

func (p pin) entry() string { return strings.ToLower(p.title) + "-" + p.version }

// cached returns the tool's path if an earlier fetch left it in the cache, and it is undamaged.
func (p pin) cached(ctx context.Context, tools *cache.Cache) (string, bool) {
	if dir, ok := tools.Inherit(ctx, p.entry()); ok {
		return p.within(dir)
	}
	return "", false
}

// within returns the tool's path in a tree that either client installed.
func (p pin) within(dir string) (string, bool) {
	for _, file := range []string{p.pip.file, p.conda.file} {
		path := filepath.Join(dir, file)
		if _, err := os.Stat(path); err == nil {
			return path, true
		}
	}
	return "", false
}

// obtain returns the tool's path in the cache, and fetches it if it is not there.
func (p pin) obtain(ctx context.Context, s Settings) (string, error) {
	tools, err := cache.Open(cache.Tools)
	if err != nil {
		return "", err
	}
	if path, ok := p.cached(ctx, tools); ok {
		return path, nil
	}
	if s.Offline {
		return "", cmp.Or[error](ctx.Err(), &MissingError{p.title, p.remedy})
	}
	dir, err := tools.Make(ctx, p.entry(), func(dir string) error { return p.fetch(ctx, s, dir) })
	if err != nil {
		return "", err
	}
	path, _ := p.within(dir)
	return path, nil
}

// fetch fills the empty dir through the first client that succeeds.
func (p pin) fetch(ctx context.Context, s Settings, dir string) error {
	clients := findClients(ctx)
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(clients) == 0 {
		return fmt.Errorf("%s was not found, and there is no pip or conda to fetch it with; %s", p.title, p.remedy)
	}
	var failures []error
	for _, c := range clients {
		s.logf("%s was not found in a suitable version: fetching %s with %s into %s", p.title, p.version, c.name, dir)
		err := p.install(ctx, c, dir)
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		failures = append(failures, fmt.Errorf("%s: %w", c.name, err))
	}
	return fmt.Errorf("%s was not found and could not be fetched; %s\n%w", p.title, p.remedy, errors.Join(failures...))
}

// install leaves dir empty if the client fails.
func (p pin) install(ctx context.Context, c client, dir string) error {
	staging, err := os.MkdirTemp(dir, "staging")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	tree := filepath.Join(staging, "tree")
	file, err := c.install(ctx, c.command, p, tree)
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(tree, file)); err != nil {
		return fmt.Errorf("what it installed lacks %s", file)
	}
	for _, path := range glob(tree, "*") {
		if err := os.Rename(path, filepath.Join(dir, filepath.Base(path))); err != nil {
			return err
		}
	}
	return nil
}

// retryAfter is how long a failed fetch is remembered. Without a network, one can take minutes.
const retryAfter = time.Hour

var fetchSetting = regexp.MustCompile(`(?i)^(PATH|(PIP|CONDA|MAMBA)_\w+|\w+_PROXY)=`)

// obtainIfPossible is obtain for a caller that can do without the tool. It does not soon repeat a
// fetch that failed with the same settings.
func (p pin) obtainIfPossible(ctx context.Context, s Settings, tools *cache.Cache) (string, error) {
	settings := slices.DeleteFunc(os.Environ(), func(variable string) bool { return !fetchSetting.MatchString(variable) })
	slices.Sort(settings)
	record, attempt := p.entry()+"-failure", cache.Name(settings...)
	if dir, ok := tools.Get(record); ok {
		if info, err := os.Stat(filepath.Join(dir, attempt)); err == nil && time.Since(info.ModTime()) < retryAfter {
			return "", errors.New("a fetch failed within the last hour")
		}
	}
	path, err := p.obtain(ctx, s)
	if err != nil && ctx.Err() == nil {
		_ = tools.Update(ctx, record, func(dir string) error { return os.WriteFile(filepath.Join(dir, attempt), nil, 0o600) })
	}
	return path, err
}
