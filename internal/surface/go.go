package surface

import (
	"context"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
)

const module = "github.com/tlua/tlua"

// Go lists the exports of every package that a host can import, as the go command compiles them.
func Go(ctx context.Context) (lines []string, err error) {
	const format = "{{if and .GoFiles (ne .Name `main`)}}{{.ImportPath}} {{.Export}}{{end}}"
	output, err := exec.CommandContext(ctx, "go", "list", "-export", "-f", format, module+"/...").Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	files := map[string]string{}
	for line := range strings.Lines(string(output)) {
		name, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[name] = file
	}
	open := func(name string) (io.ReadCloser, error) { return os.Open(files[name]) }
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", open)
	for name := range files {
		if slices.Contains(strings.Split(name, "/"), "internal") {
			continue
		}
		p, err := compiled.Import(name)
		if err != nil {
			return nil, err
		}
		shortName := path.Join("tlua", strings.TrimPrefix(name, module))
		for _, export := range exports(p) {
			lines = append(lines, "go "+shortName+" "+export)
		}
	}
	return lines, nil
}

// speller writes types as the source of one package would.
type speller struct{ from *types.Package }

func exports(p *types.Package) (lines []string) {
	s := speller{p}
	for _, name := range list.Filter(p.Scope().Names(), token.IsExported) {
		switch object := p.Scope().Lookup(name).(type) {
		case *types.Const:
			lines = append(lines, fmt.Sprintf("const %s %s", name, s.spell(object.Type())))
		case *types.Var:
			lines = append(lines, fmt.Sprintf("var %s %s", name, s.spell(object.Type())))
		case *types.Func:
			lines = append(lines, "func "+name+s.signature(object))
		case *types.TypeName:
			lines = append(lines, s.declaration(name, object.Type())...)
		}
	}
	return lines
}

// declaration gives each field and method its own line, as adding one breaks nobody. An interface is one line,
// as adding to it breaks those who implement it.
func (s speller) declaration(name string, t types.Type) (lines []string) {
	if structure, ok := t.Underlying().(*types.Struct); ok {
		lines = append(lines, "type "+name+" struct")
		for field := range structure.Fields() {
			if field.Exported() {
				lines = append(lines, fmt.Sprintf("field %s.%s %s", name, field.Name(), s.spell(field.Type())))
			}
		}
	} else {
		lines = append(lines, fmt.Sprintf("type %s %s", name, s.spell(t.Underlying())))
	}
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if f := method.Obj().(*types.Func); f.Exported() {
			receiver := name
			if types.NewMethodSet(t).Lookup(f.Pkg(), f.Name()) == nil {
				receiver = "(*" + name + ")"
			}
			lines = append(lines, fmt.Sprintf("method %s.%s%s", receiver, f.Name(), s.signature(f)))
		}
	}
	return lines
}

func (s speller) signature(f *types.Func) string {
	return strings.TrimPrefix(s.spell(f.Type()), "func")
}

// parameterName matches the name before a parameter's type, which may change freely.
var parameterName = regexp.MustCompile(`(\(|, )#?\w+ ([^ ])`)

func (s speller) spell(t types.Type) string {
	text := types.TypeString(t, func(p *types.Package) string {
		switch {
		case p == s.from:
			return ""
		case strings.HasPrefix(p.Path(), module) && strings.Contains(p.Path(), "/internal/"):
			return "internal/" + p.Name()
		}
		return p.Name()
	})
	return parameterName.ReplaceAllString(text, "$1$2")
}
