package onnx_test

import (
	"github.com/aotpack/aotpack/aot/internal/onnx"
	"github.com/aotpack/aotpack/aot/internal/refit"
)

func init() { onnx.NewOutline = func() onnx.Outline { return new(refit.Outline) } }
