package plot_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/bindings/plot"
)

func ExampleNew() {
	rt, err := tlua.New(tlua.WithPlotter(plot.New()))
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close() //nolint:errcheck // It fails only from inside a call.

	folder, err := os.MkdirTemp("", "plot")
	if err != nil {
		log.Fatal(err)
	}
	path := filepath.Join(folder, "loss.svg")
	_, err = rt.Run(context.Background(), "plot.lua", "tl.plot.lines(..., { 5.5, 4.1, 3.2 })", path)
	fmt.Println(err, os.Remove(path), os.Remove(folder))
	// Output: <nil> <nil> <nil>
}
