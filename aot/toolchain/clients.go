package toolchain

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A client is a package manager of the user's.
type client struct {
	name    string
	command []string
	// install makes tree, whose parent is scratch space, and returns the tool's path within it.
	install func(ctx context.Context, command []string, p pin, tree string) (string, error)
}

func findClients(ctx context.Context) []client {
	var clients []client
	for _, command := range [][]string{{"python3", "-m", "pip"}, {"pip3"}, {"pip"}} {
		if run(ctx, command, "--version") == nil {
			clients = append(clients, client{"pip", command, installWithPip})
			break
		}
	}
	// In an interactive shell conda is often a function, and only these variables give its path.
	if path := firstOnPath("micromamba", "mamba", "conda", os.Getenv("MAMBA_EXE"), os.Getenv("CONDA_EXE")); path != "" {
		clients = append(clients, client{filepath.Base(path), []string{path}, installWithConda})
	}
	return clients
}

// pipOverrides undo the settings, in the environment or in pip's files, that say what to install or
// whether to. Those that say how to reach an index still apply. pip ignores an empty variable, and
// reads a space as an empty list.
var pipOverrides = []string{
	"PIP_REQUIRE_VIRTUALENV=0", "PIP_REQUIRE_VENV=0", "PIP_DRY_RUN=0", "PIP_ONLY_DEPS=0", "PIP_NO_REQUIRE_HASHES=0",
	"PIP_REQUIREMENT= ", "PIP_CONSTRAINT= ", "PIP_EDITABLE= ", "PIP_REQUIREMENTS_FROM_SCRIPT= ",
	"PIP_PLATFORM= ", "PIP_ABI= ", "PIP_GLOBAL_OPTION= ", "PIP_INSTALL_OPTION= ", "PIP_BUILD_CONSTRAINT= ",
	"PYTHONSAFEPATH=1", // A pip.py in the current folder is not pip.
}

func installWithPip(ctx context.Context, command []string, p pin, tree string) (string, error) {
	requirement := p.pip.name + "==" + p.version + " --hash=sha256:" + strings.Join(p.pip.sha256, " --hash=sha256:")
	requirements := filepath.Join(filepath.Dir(tree), "requirements.txt")
	if err := os.WriteFile(requirements, []byte(requirement+"\n"), 0o666); err != nil {
		return "", err
	}
	return p.pip.file, run(ctx, command, "install", "--quiet", "--no-input", "--no-deps", "--no-compile", "--no-user",
		"--only-binary", ":all:", "--require-hashes", "--requirement", requirements, "--target", tree, "--prefix", "", "--root", "/", "--python-version", "")
}

// installWithConda relies on conda to check the archive against the hash that it then records.
func installWithConda(ctx context.Context, command []string, p pin, tree string) (string, error) {
	err := run(ctx, command, "create", "--yes", "--quiet", "--prefix", tree,
		"--override-channels", "--channel", "conda-forge", p.conda.name+"=="+p.version)
	if err != nil {
		return "", err
	}
	for _, path := range glob(tree, "conda-meta/"+p.conda.name+"-"+p.version+"-*.json") {
		var record struct{ SHA256 string }
		if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &record) == nil &&
			slices.Contains(p.conda.sha256, record.SHA256) {
			return p.conda.file, nil
		}
	}
	return "", fmt.Errorf("its %s %s does not have the pinned hash", p.conda.name, p.version)
}

// run runs a client. Its error ends with the last lines that the client printed.
func run(ctx context.Context, command []string, args ...string) error {
	cmd := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], args)...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), pipOverrides...), time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		lines := strings.Split(strings.TrimSpace(string(out)), "\n")
		return fmt.Errorf("%w\n  %s", err, strings.Join(lines[max(0, len(lines)-6):], "\n  "))
	}
	return nil
}
