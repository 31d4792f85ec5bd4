package datafile

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/csvfile"
	"github.com/tlua/tlua/runtime/tensor"
)

// readTable reads f64 unless the options say otherwise.
func readTable(text string, o TableOptions) (Table, error) {
	o.DType = cmp.Or(o.DType, tensor.F64)
	return holding(text).Table(context.Background(), "f", o)
}

var (
	withHeader    = TableOptions{Layout: csvfile.Layout{Header: csvfile.WithHeader}}
	withoutHeader = TableOptions{Layout: csvfile.Layout{Header: csvfile.WithoutHeader}}
)

func named(names ...string) (o TableOptions) {
	for _, name := range names {
		o.Columns = append(o.Columns, Column{Name: name})
	}
	return o
}

const clean = "a,b\n1.5,-2\n3,0.25\n"

var savedForms = map[string]string{
	"clean":                 clean,
	"gzip":                  gzipped(clean),
	"byte-order mark":       "\ufeff" + clean,
	"UTF-16":                "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
	"CRLF":                  strings.ReplaceAll(clean, "\n", "\r\n"),
	"CR":                    strings.ReplaceAll(clean, "\n", "\r"),
	"tabs":                  strings.ReplaceAll(clean, ",", "\t"),
	"bars":                  strings.ReplaceAll(clean, ",", "|"),
	"semicolons":            strings.ReplaceAll(clean, ",", ";"),
	"spaces":                "a    b\n1.5  -2 \n  3  0.25\n",
	"spaces after commas":   strings.ReplaceAll(clean, ",", ", "),
	"decimal commas":        "a;b\n1,5;-2\n3;0,25",
	"those with tabs":       "a\tb\n1,5\t-2\n3\t0,25",
	"those in quotes":       "a,b\n\"1,5\",-2\n3,\"0,25\"",
	"exponents":             "a,b\n15e-1,-2E0\n+3,.25\n",
	"empty rows":            "\n,\na,b\n\n1.5,-2\n  \n3,0.25\n,\n,\n",
	"last separator":        strings.ReplaceAll(clean, "\n", ",\n"),
	"title":                 "Sizes \"in m\n\n" + clean,
	"padded title":          "Sizes,\n,\n" + clean,
	"title with commas":     "Sizes, north, 2024\na;b\n1,5;-2\n3;0,25",
	"more titles than rows": "One\nTwo\nThree\nFour\nFive\n" + clean,
	"comments":              "# Exported: 2024, by hand\n# Source: here\n" + clean,
	"Excel's separator":     "sep=;\na;b\n1,5;-2\n3;0,25",
	"labelled rows":         ",a,b\nx,1.5,-2\ny,3,0.25\n",
}

func TestSavedFormsReadAlike(t *testing.T) {
	for name, text := range savedForms {
		table, err := readTable(text, TableOptions{})
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		got := fmt.Sprint(table.Names, table.Values.Shape(), table.Values.Floats())
		if got != "[a b] [2,2] [1.5 -2 3 0.25]" {
			t.Errorf("%s gives %s", name, got)
		}
	}
}

func TestTables(t *testing.T) {
	for _, c := range []struct {
		text    string
		options TableOptions
		want    []float64
	}{
		{"1,2\n3,4\n", TableOptions{}, []float64{1, 2, 3, 4}},
		{"1,5;2,5\n3,5;4,5\n", TableOptions{}, []float64{1.5, 2.5, 3.5, 4.5}},
		{"# a b\n1.0e+00 2.0e+00\n", TableOptions{}, []float64{1, 2}},
		{"# a,b\n1,2\n", TableOptions{Columns: []Column{{Position: -1}}}, []float64{2}},
		{"x\n1\n2,5\n3\n", TableOptions{}, []float64{1, 2.5, 3}},
		{"x\n1,5\n2,5\n", TableOptions{Layout: csvfile.Layout{Separator: ';'}}, []float64{1.5, 2.5}},
		{"a,b\nTRUE,false\n", TableOptions{}, []float64{1, 0}},
		{"a,b\n1.200,3.400\n", TableOptions{}, []float64{1.2, 3.4}},
		{"a;b\n1.200;1.234,5\n", TableOptions{Decimal: ","}, []float64{1200, 1234.5}},
		{"a,b\n\"-1,234,567.5\",2\n", TableOptions{Decimal: "."}, []float64{-1234567.5, 2}},
		{"1,,3\n4,?,NaN\n", TableOptions{Missing: new(9.0)}, []float64{1, 9, 3, 4, 9, 9}},
		{"2019,2020\n1,2\n", withHeader, []float64{1, 2}},
		{"Title\n1,2\n", withoutHeader, []float64{1, 2}},
		{"A,tags,B\n1,x;y,2\n3,z;w,4\n", named("b", "a"), []float64{2, 1, 4, 3}},
		{"k,n\nz,1\n,2\na,3\n", TableOptions{Categories: []Column{{}}, Missing: new(0.0)}, []float64{1, 1, 0, 2, 0, 3}},
		{"k,n\nx,1\ntotal,5\n", TableOptions{Categories: []Column{{Name: "k"}}}, []float64{1, 1, 0, 5}},
	} {
		table, err := readTable(c.text, c.options)
		if err != nil {
			t.Errorf("%q: %v", c.text, err)
		} else if got := table.Values.Floats(); !slices.Equal(got, c.want) {
			t.Errorf("%q gives %v, want %v", c.text, got, c.want)
		}
	}
}

func TestTableErrorsNameTheCause(t *testing.T) {
	for _, c := range []struct {
		text    string
		options TableOptions
		want    string
	}{
		{"Title\r\n\r\na,b\r\n1,2\r\n\r\n3,4 kg\r\n", TableOptions{}, `f: row 6, column "b": "4 kg" is not a number`},
		{"1,2\n3,x\n", TableOptions{}, `row 2, column 1 (from 0): "x" is not a number`},
		{"a,b\n1,\n", TableOptions{}, `row 2, column "b": the cell is empty`},
		{"a,b\n,1\n", TableOptions{Categories: []Column{{}}}, `row 2, column "a": the cell is empty`},
		{"a,b\n1,NaN\n", TableOptions{}, `"NaN" is not a number; the option missing`},
		{"a,b\n1,inf\n", TableOptions{Missing: new(0.0)}, `"inf" is not a number`},
		{"a,b\n1,2\n3", TableOptions{Missing: new(0.0)}, "row 3 has only 1 of 2 cells"},
		{"a,b\nx,y\nz,1,2,3\n", TableOptions{Text: []Column{{}, {Position: 1}}}, "line 3 has 4 cells"},
		{"a,b\n1,2\n\"3,4\n", TableOptions{}, "line 3: "},
		{"a;b\n1.200;2,25\n", TableOptions{}, `"2,25" and the earlier "1.200" have different decimal marks`},
		{"a;b\n1.200;2\n", TableOptions{}, `the mark in "1.200" could be decimal or group thousands`},
		{"a,b\n\"1,200\",2\n", TableOptions{}, `the mark in "1,200" could be decimal or group thousands`},
		{"a;b\n1.234,5;2\n", TableOptions{}, "if its marks group thousands, give decimal"},
		{"a;b\n1.5;2\n", TableOptions{Decimal: ","}, `"1.5" is not a number`},
		{"x\n1,5\n2,5\n", TableOptions{}, "line 1 has too few cells to name the 2 columns"},
		{"5.1,setosa\n4.9,setosa\n", TableOptions{}, "line 1 could be names of columns or data"},
		{"0,1\n0.5,0.25\n", TableOptions{}, "line 1 could be names of columns or data"},
		{"k,n\nx,1\ny,2\nTotal,3\n", named("n"), `row 4, "Total", sums the rows above it`},
		{"a\n1700000001\n", TableOptions{DType: tensor.F32, KeepDigits: true}, "would change 1700000001 to 1700000000"},
		{"a\n1e39\n", TableOptions{DType: tensor.F32}, "1e39 does not fit f32"},
		{"a\n256\n", TableOptions{DType: tensor.U8}, "256 does not fit u8"},
		{"a\n1.5\n", TableOptions{DType: tensor.I32}, "1.5 does not fit i32"},
		{"a\n9007199254740993\n", TableOptions{DType: tensor.I64}, "does not fit i64"},
		{"size,b\n1,2\n", named("sizes"), `did you mean "size"`},
		{"a,a\n1,2\n", named("a"), `columns 0 and 1 are both named "a"`},
		{"Gr\xf6\xdfe\n1\n", TableOptions{}, "is not UTF-8"},
		{"PK\x03\x04\x00\x00", TableOptions{}, "it is not text"},
		{"a,b\n", TableOptions{}, "no rows below its header"},
		{"", TableOptions{}, "it has no rows"},
	} {
		_, err := readTable(c.text, c.options)
		wantError(t, err, c.want)
	}
}

func FuzzTable(f *testing.F) {
	for _, text := range savedForms {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		table, err := readTable(text, TableOptions{Missing: new(0.0)})
		if err == nil && table.Values.Shape()[1] != len(table.Names) {
			t.Errorf("%v has the names %q", table.Values.Type(), table.Names)
		}
	})
}

func BenchmarkMillionCells(b *testing.B) {
	var text strings.Builder
	random := rand.New(rand.NewPCG(1, 1))
	for cell := range 1_000_000 {
		fmt.Fprint(&text, random.NormFloat64(), string(",,,,,,,,,\n"[cell%10]))
	}
	european := strings.NewReplacer(",", ";", ".", ",", "\n", "\r\n").Replace(text.String())
	for name, contents := range map[string]string{"points": text.String(), "commas": european} {
		b.Run(name, func(b *testing.B) {
			source := holding(contents)
			for b.Loop() {
				if _, err := source.Table(b.Context(), "f", TableOptions{DType: tensor.F32}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
