package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/aotpack/aotpack/aot"
)

func kernelCommand() *cli.Command {
	return &cli.Command{
		Name:      "kernel",
		Usage:     "compile one of your own kernels, and print its parameters, resources and assembly",
		ArgsUsage: "aotpack.toml",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "kernel", Usage: "compile [kernel.`NAME`]", DefaultText: "the only one"},
			&cli.StringFlag{Name: "arch", Usage: "compile for `TARGET`, which for Triton may be AMD's gfx942", DefaultText: "sm_90a"},
			&cli.IntFlag{Name: "config", Usage: "use the `N`th config", DefaultText: "the first that fits"},
			repeatedFlag("option", "set a compiler option: `NAME=VALUE`"),
			pythonFlag(),
			offlineFlag(),
		},
		Action: describeKernel,
	}
}

func pythonFlag() cli.Flag {
	return &cli.StringFlag{Name: "python", Usage: "compile Triton kernels with the Python at `PATH`", DefaultText: "python3"}
}

func describeKernel(c *cli.Context) error {
	source, err := argument(c)
	if err != nil {
		return err
	}
	q := aot.KernelQuery{Name: c.String("kernel"), Config: c.Int("config"), Options: map[string]string{}}
	for _, option := range c.StringSlice("option") {
		name, value, _ := strings.Cut(option, "=")
		if name == "" || value == "" {
			return usagef("--option %s: want NAME=VALUE", option)
		}
		q.Options[name] = value
	}
	targets, err := replaceNative([]string{c.String("arch")})
	if err != nil {
		return err
	}
	config, err := aot.ReadConfig(source)
	if err != nil {
		return err
	}
	o := config.Options
	o.Log, q.Target = c.App.ErrWriter, targets[0]
	override(c, c.String, map[string]*string{"python": &o.Python})
	override(c, c.Bool, map[string]*bool{"offline": &o.Offline})
	text, err := aot.DescribeKernel(c.Context, o, q)
	if err == nil {
		_, err = fmt.Fprint(c.App.Writer, text)
	}
	return err
}
