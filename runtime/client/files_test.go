package client_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
)

func ExampleClient_Load() {
	ctx := context.Background()
	c := checked(client.New(client.Options{}))
	defer c.Close()
	folder := checked(os.MkdirTemp("", "weights"))
	defer os.RemoveAll(folder) //nolint:errcheck // It is temporary.

	w := checked(c.Call(ctx, "arange", 4))[0]
	weights := client.TensorFile{Arrays: []client.NamedArray{{Name: "w", Array: w}}}
	if err := c.Save(ctx, filepath.Join(folder, "model.safetensors"), weights); err != nil {
		log.Panic(err)
	}

	halves := checked(checked(mesh.Parse("x=2")).Spec("x"))
	loaded := checked(c.Load(ctx, os.DirFS(folder), "model.safetensors", map[string]*mesh.Attr{"w": halves}))
	fmt.Println(checked(c.Fetch(ctx, loaded.Get("w"))), loaded.Get("w").Attr())
	// Output: {0, 1, 2, 3} [x] on mesh x=2
}
