package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/aotpack/aotpack/aot"
	"github.com/aotpack/aotpack/aot/toolchain/scratch"
)

func archiveCommand() *cli.Command {
	return &cli.Command{
		Name:      "archive",
		Usage:     "pack a package's folder into one .aotpkg file, or unpack such a file",
		ArgsUsage: "PKG|FILE.aotpkg",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write to `PATH`", DefaultText: "NAME.aotpkg or NAME-package"},
		},
		Action: archive,
	}
}

func archive(c *cli.Context) error {
	path, err := argument(c)
	if err != nil {
		return err
	}
	pkg, err := open(path)
	if err != nil {
		return err
	}
	defer pkg.Close()
	if !isFolder(path) {
		dir := aot.Options{Name: pkg.Name(), Output: c.String("output")}.OutputDir()
		if err := aot.Unpack(c.Context, path, dir); err != nil {
			return err
		}
		fmt.Fprintf(c.App.Writer, "unpacked %s\n", dir)
		return nil
	}

	file := cmp.Or(c.String("output"), pkg.Name()+".aotpkg")
	if err := pkg.checkDestination(file, archiveKind); err != nil {
		return err
	}
	if err := pkg.writeArchive(c.Context, file); err != nil {
		return err
	}
	if file != "/dev/stdout" {
		fmt.Fprintf(c.App.Writer, "wrote %s\n", file)
	}
	return nil
}

func (p *openPackage) writeArchive(ctx context.Context, file string) error {
	return scratch.WriteFile(file, func(w io.Writer) error { return p.WriteArchive(ctx, w) })
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
