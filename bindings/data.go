package bindings

import (
	"image"
	"image/png"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/atomicfile"
	"github.com/tlua/tlua/internal/csvfile"
	"github.com/tlua/tlua/internal/datafile"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/tensor"
)

// dataHelpers is the Go code behind stdlib/data.lua.
func (m *Module) dataHelpers() map[string]any {
	return map[string]any{
		"read":     m.function("data.read", unguarded(readBytes)),
		"csv":      m.function("data.csv", unguarded(readTable)),
		"image":    m.function("data.image", unguarded(readImages)),
		"save_png": m.function("data.save_image", unguarded(savePNG)),
		"shuffled": m.function("data.batches", shuffled),
	}
}

func (c call) dataSource() datafile.Source {
	return datafile.Source{Files: c.files(), Memory: c.workingMemory()}
}

func readBytes(c call) int {
	data, err := c.dataSource().Bytes(c.context(), c.arg(1, "path").text())
	c.check(err)
	c.machine.ReserveString(c.LState, int64(len(data)))
	return c.push(lua.LString(data))
}

func readTable(c call) int {
	name := c.arg(1, "path").text()
	table, err := c.dataSource().Table(c.context(), name, c.arg(2, "options").tableOptions())
	c.check(err)
	values, err := c.client.Put(table.Values)
	c.check(err)
	return c.push(map[string]any{
		"values": values, "names": table.Names, "categories": table.Categories, "text": table.Text,
	})
}

func (in input) tableOptions() datafile.TableOptions {
	option := in.options("columns", "categories", "text", "dtype", "missing", "header", "separator", "decimal")
	o := datafile.TableOptions{
		Columns:    items(option("columns"), input.column),
		Categories: items(option("categories"), input.column),
		Text:       items(option("text"), input.column),
		DType:      or(option("dtype"), input.dtype, tensor.F32),
		KeepDigits: !option("dtype").given(),
	}
	if option("missing").given() {
		o.Missing = new(option("missing").number())
	}
	if option("header").flag() {
		o.Header = csvfile.WithHeader
	} else if option("header").given() {
		o.Header = csvfile.WithoutHeader
	}
	if option("separator").given() {
		const want = "a comma, a semicolon, a tab, a bar, a colon or a space"
		o.Separator = rune(option("separator").oneOf(",;\t|: ", want)[0])
	}
	if option("decimal").given() {
		o.Decimal = option("decimal").oneOf(".,", `"." or ","`)
	}
	return o
}

// oneOf takes a string that is one of some characters.
func (in input) oneOf(characters, want string) string {
	if len(in.text()) != 1 || !strings.Contains(characters, in.text()) {
		in.wrong(want)
	}
	return in.text()
}

func (in input) column() datafile.Column {
	if in.value.Type() == lua.LTNumber {
		return datafile.Column{Position: in.int()}
	}
	if in.value.Type() != lua.LTString || in.text() == "" {
		in.wrong("a name, or a position from 0")
	}
	return datafile.Column{Name: in.text()}
}

func readImages(c call) int {
	path, option := c.arg(1, "path"), c.arg(2, "options").options("channels", "size", "dtype")
	o := datafile.ImageOptions{
		Channels: or(option("channels"), input.int, 3),
		DType:    or(option("dtype"), input.dtype, tensor.F32),
	}
	if option("size").given() {
		size := option("size").ints()
		if len(size) != 1 && len(size) != 2 {
			option("size").wrong("a number, or a height and a width")
		}
		o.Size = &image.Point{Y: size[0], X: size[len(size)-1]}
	}

	if path.value.Type() == lua.LTTable {
		stack, err := c.dataSource().Images(c.context(), items(path, input.text), o)
		c.check(err)
		return c.result(c.client.Put(stack))
	}
	one, err := c.dataSource().Images(c.context(), []string{path.text()}, o)
	c.check(err)
	return c.result(c.client.Put(one.View(tensor.Type{DType: one.DType(), Shape: one.Shape()[1:]}, 0)))
}

// savePNG writes a u8 or u16 tensor [height, width, channels], and makes its folder.
func savePNG(c call) int {
	path := c.writable(c.arg(1, "path"))
	if !strings.EqualFold(filepath.Ext(path), ".png") {
		c.fail("an image is saved as .png, got %q", path)
	}
	img, err := tensor.ToImage(c.fetch(c.arg(2, "image").array()))
	c.check(err)
	c.check(os.MkdirAll(filepath.Dir(path), 0o777))
	return c.done(atomicfile.Replace(c.context(), path, func(w io.Writer) error { return png.Encode(w, img) }))
}

// shuffled(count, seed, epoch) gives the numbers below count in an order that depends on nothing else. A run that is
// resumed with a later release needs the same order, so it must not change.
func shuffled(c call) int {
	count := c.arg(1, "count").int()
	if count > math.MaxInt32 {
		c.fail("it shuffles up to %d rows, got %d", math.MaxInt32, count)
	}
	random := rand.NewPCG(uint64(c.arg(2, "seed").int()), uint64(c.arg(3, "epoch").int()))
	var order *tensor.Tensor
	c.check(limit.Run(c.context(), c.workingMemory(), func(guard *limit.Guard) (err error) {
		rows := limit.Make[int32](guard, count)
		for i := range rows {
			guard.Work(1)
			j := random.Uint64() % uint64(i+1)
			rows[i], rows[j] = rows[j], int32(i)
		}
		order, err = tensor.FromSlice(rows)
		return err
	}))
	return c.result(c.client.Put(order))
}
