package client_test

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/client"
)

// chainModule returns about so many bytes of small ops, each with a location of its own, as JAX writes them.
func chainModule(bytes int) string {
	var body, aliases strings.Builder
	const matrix = "tensor<64x64xf32>"
	i := 0
	for ; body.Len()+aliases.Len() < bytes; i++ {
		line := []string{
			"stablehlo.dot_general %%%d, %%0, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT]" +
				" : (%s, %[2]s) -> %[2]s",
			"stablehlo.tanh %%%d : %s",
			"stablehlo.transpose %%%d, dims = [1, 0] : (%s) -> %[2]s",
		}[i%3]
		fmt.Fprintf(&body, "    %%%d = %s loc(#loc%[1]d)\n", i+1, fmt.Sprintf(line, i, matrix))
		fmt.Fprintf(&aliases, "#loc%d = loc(\"model.py\":%[1]d:4 to :20)\n", i+1)
	}
	const module = "func.func @main(%%0: %s) -> %[1]s {\n%s    return %%%d : %[1]s\n}\n%[4]s"
	return fmt.Sprintf(module, matrix, &body, i, &aliases)
}

// constantModule returns about so many bytes of weights.
func constantModule(bytes int) string {
	weights := fmt.Sprintf("tensor<%dxf32>", bytes/8)
	const module = "func.func @main() -> %s {\n%%0 = stablehlo.constant dense<\"0x%s\"> : %[1]s\nreturn %%0 : %[1]s\n}"
	return fmt.Sprintf(module, weights, strings.Repeat("0000803F", bytes/8))
}

func BenchmarkReadStableHLO(b *testing.B) {
	for kind, module := range map[string]func(int) string{"ops": chainModule, "constants": constantModule} {
		for _, megabytes := range []int{1, 10, 100} {
			b.Run(fmt.Sprintf("%s/%dMB", kind, megabytes), func(b *testing.B) {
				c, text := newClient(b, client.Options{}), module(megabytes*1e6)
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					if _, err := c.ReadStableHLO(b.Context(), "module", strings.NewReader(text)); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func TestReadingRespectsLimits(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, test := range []struct {
		ctx     context.Context
		options client.Options
		want    error
	}{
		{t.Context(), client.Options{}, nil},
		{t.Context(), client.Options{MaxOps: 100}, limit.ErrExceeded},
		{t.Context(), client.Options{MemoryLimit: 1e6}, client.ErrOutOfMemory},
		{cancelled, client.Options{}, context.Canceled},
	} {
		_, err := newClient(t, test.options).ReadStableHLO(test.ctx, "module", strings.NewReader(chainModule(1e5)))
		if !errors.Is(err, test.want) {
			t.Errorf("with %+v the error is %v, want %v", test.options, err, test.want)
		}
	}
}

// readAndRun fails on any internal error from a text. The limits keep what it runs small.
func readAndRun(t *testing.T, text string) {
	c := newClient(t, client.Options{Threads: 1, MemoryLimit: 64 << 20, MaxOps: 5000})
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	comp, err := c.ReadStableHLO(ctx, "module", strings.NewReader(text))
	var args []*client.Array
	for i := 0; err == nil && i < len(comp.Parameters()); i++ {
		var filled []*client.Array
		like := comp.Parameters()[i].Type()
		filled, err = c.Call(ctx, "ones", []int(like.Shape), like.DType.String())
		args = append(args, filled...)
	}
	if err == nil {
		_, err = comp.Call(ctx, args...)
	}
	message := fmt.Sprint(err)
	if strings.Contains(message, "internal error") || strings.Contains(message, "runtime error") {
		t.Fatal(err)
	}
}

func FuzzReadStableHLO(f *testing.F) {
	archive, err := zip.OpenReader("../../tests/testdata/jax/modules.zip")
	if err != nil {
		f.Fatal(err)
	}
	defer archive.Close() //nolint:errcheck // It is only read.
	for _, file := range archive.File {
		if !strings.HasSuffix(file.Name, ".safetensors") && file.UncompressedSize64 < 24e3 {
			text, err := fs.ReadFile(archive, file.Name)
			if err != nil {
				f.Fatal(err)
			}
			f.Add(string(text))
		}
	}
	f.Fuzz(readAndRun)
}
