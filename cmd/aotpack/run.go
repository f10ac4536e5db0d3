package main

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/aotpack/aotpack/aot/dataset"
	"github.com/aotpack/aotpack/aot/toolchain/scratch"
	"github.com/aotpack/aotpack/weights"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a package on inputs from files",
		ArgsUsage: "PKG",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "inputs", Usage: "read the inputs from `PATH`: .safetensors, .npz, or a folder of .npy or .pb files"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write the outputs to `FILE`, in the safetensors format"},
			deviceFlag("cuda:0"), engineFlag(), offlineFlag(),
		},
		Action: run,
	}
}

func run(c *cli.Context) error {
	t, err := targetChoice(c)
	if err != nil {
		return err
	}
	output := c.String("output")
	if output == "" {
		return usagef("run needs -o OUT.safetensors")
	}
	if kind := strings.ToLower(filepath.Ext(output)); kind == ".npy" || kind == ".npz" || kind == ".pb" {
		return usagef("-o %s: the outputs are written in the safetensors format, so call the file .safetensors", output)
	}
	pkg, err := openVerified(t.path)
	if err != nil {
		return err
	}
	defer pkg.Close()
	set, err := readInputs(c, pkg)
	if err != nil {
		return err
	}
	// An earlier run may have left its outputs in the inputs' folder.
	read := slices.DeleteFunc(dataset.Files(c.String("inputs")), func(path string) bool { return filepath.Base(path) == "outputs.safetensors" })
	if err := pkg.checkDestination(output, safetensorsKind, append(read, c.String("inputs"))...); err != nil {
		return err
	}

	engine, err := pkg.load(c.Context, t.engine, t.device, toolSettings(c, c.Bool("offline")))
	if err != nil {
		return err
	}
	defer engine.Close()
	outputs, err := engine.Run(c.Context, set.Inputs)
	if err != nil {
		return err
	}
	if err := scratch.WriteFile(output, func(w io.Writer) error { return weights.WriteSafetensors(w, outputs) }); err != nil {
		return err
	}
	fmt.Fprintf(c.App.ErrWriter, "ran %s kernels on %v\n", engine.Architecture(), engine.Device())
	if output != "/dev/stdout" {
		for _, port := range pkg.Outputs() {
			fmt.Fprintf(c.App.Writer, "%s\t%v\n", printable(port.Name), outputs[port.Name])
		}
	}
	return nil
}

// readInputs checks the inputs before an engine is started, which can take a while.
func readInputs(c *cli.Context, pkg *openPackage) (*dataset.Set, error) {
	path := c.String("inputs")
	if path == "" {
		if len(pkg.manifest.Main().Inputs) > 0 {
			return nil, usagef("run needs --inputs DIR|FILE")
		}
		return new(dataset.Set), nil
	}
	set, err := dataset.Read(path, pkg.manifest.Main())
	if err != nil {
		return nil, err
	}
	if _, err := pkg.manifest.Main().Bind(set.Inputs); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return set, nil
}
