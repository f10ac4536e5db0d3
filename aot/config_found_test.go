package aot

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

// download makes a folder with a config and a model, beside a folder of the user's. Each link is "PATH TARGET".
func download(t *testing.T, dir, config string, links ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	err := os.CopyFS(".", fstest.MapFS{
		dir + "/aotpack.toml": {Data: []byte(config)}, dir + "/m.onnx": {}, dir + "/sets/0/x.npy": {},
		"mine/x.npy": {}, "mine/aotpack.toml": {}, "hub/repo/blobs/1": {},
	})
	for _, link := range links {
		path, target, _ := strings.Cut(link, " ")
		_ = os.Remove(path)
		err = errors.Join(err, os.Symlink(target, path))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestFoundConfigIsOnlyData(t *testing.T) {
	for _, test := range []struct {
		config, want string
		links        []string
	}{
		{`python = "./run.sh"`, "python names a program", nil},
		{`python = "sh"`, "python names a program", nil},
		{`nvrtc = "lib"`, "nvrtc names a library", nil},
		{`kernels = "kernels.toml"`, "kernels are code", nil},
		{"[kernel.k]\nsource = 'k.cu'", "kernels are code", nil},
		{`model = "other.TOML"`, "is a program", nil},
		{`model = "../mine/m.onnx"`, "model: ", nil},
		{`model = "/m.onnx"`, "model: ", nil},
		{`output = "../mine"`, "output: ", nil},
		{`output = "../got-package"`, "output: ", nil},
		{`dump = "../mine"`, "dump: ", nil},
		{`tuning = "../t.toml"`, "tuning: ", nil},
		{`sample = ["sets", "../mine"]`, "sample: ", nil},
		{`const = { x = "../mine/x.npy" }`, "const: ", nil},
		{"", "model: ", []string{"got/m.onnx ../mine/x.npy"}},
		{`model = "out/back.onnx"`, "model: ", []string{"got/out ../mine", "mine/back.onnx ../got/m.onnx"}},
		{"", "tuning: ", []string{"got/m.tuning.toml ../mine/aotpack.toml"}},
		{`output = "out/new/package"`, "output: ", []string{"got/out ../mine"}},
		{`dump = "out"`, "leads nowhere", []string{"got/out ../new"}},
		{`const = { x = "x.npy" }`, "const: ", []string{"got/x.npy ../mine/x.npy"}},
		{`sample = "sets"`, "sample: ", []string{"got/sets/0/x.npy ../../../mine/x.npy"}},
		{`sample = "sets"`, "sample: ", []string{"got/sets/1 ../../mine"}},
		{"", "outside", []string{"got/aotpack.toml ../mine/aotpack.toml"}},
	} {
		t.Run(test.config, func(t *testing.T) {
			download(t, "got", test.config, test.links...)
			_, err := ReadConfig("got")
			if err == nil || !strings.Contains(err.Error(), test.want) || !strings.HasSuffix(err.Error(), "name it in the folder's place: got/aotpack.toml") {
				t.Errorf("got %v, want %q", err, test.want)
			}
			if _, err := ReadConfig("got/aotpack.toml"); err != nil {
				t.Errorf("named: %v", err)
			}
		})
	}
}

func TestFoundConfigMayUseItsFolder(t *testing.T) {
	const config = "model = 'alias.onnx'\noutput = 'new/package'\ndump = 'forms'\nsample = 'sets'\ntune = true\nconst = { x = 'sets/0/x.npy' }"
	download(t, "got", config, "got/alias.onnx m.onnx", "mine/link ../got")
	for _, from := range [][2]string{{".", "got"}, {".", "mine/link"}, {"mine/link", "."}, {".", "../got"}} {
		t.Chdir(from[0])
		if _, err := ReadConfig(from[1]); err != nil {
			t.Errorf("%s: %v", from, err)
		}
	}
}

func TestFoundConfigLeavesOutOmittedKeys(t *testing.T) {
	download(t, "got", "output = '../mine'\npython = 'sh'")
	if config, err := ReadConfig("got", "output", "python"); err != nil || config.Options.Output != "" || config.Options.Python != "" {
		t.Errorf("got %+v, %v", config, err)
	}
}

func TestDefaultOutputMayNotLinkOutOfAFoundFolder(t *testing.T) {
	download(t, "got", `name = "net"`, "got/net-package ../mine")
	t.Chdir("got")
	if _, err := ReadConfig("."); err == nil || !strings.Contains(err.Error(), "output: net-package leads to") {
		t.Errorf("got %v", err)
	}
}

func TestSnapshotReadsItsBlobsButDoesNotWriteThem(t *testing.T) {
	const dir = "hub/repo/snapshots/main"
	for config, allowed := range map[string]bool{"": true, "tune = true": false, `dump = "../../blobs"`: false} {
		download(t, dir, config, filepath.Join(dir, "m.onnx")+" ../../blobs/1", filepath.Join(dir, "m.tuning.toml")+" ../../blobs/1")
		if _, err := ReadConfig(dir); (err == nil) != allowed {
			t.Errorf("%q: got %v", config, err)
		}
	}
}
