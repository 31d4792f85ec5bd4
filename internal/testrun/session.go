package testrun

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/bindings"
	"github.com/tlua/tlua/bindings/plot"
	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/spell"
)

// session is a fresh runtime for a target, and what its file has declared there.
type session struct {
	Target
	vm     *luavm.VM
	module *bindings.Module
	output transcript

	// declared holds the suite's targets as JSON. onDeclared may be nil.
	declared   string
	onDeclared func()
	cases      []testCase
	loaded     bool
}

type testCase struct {
	name string
	run  *lua.LFunction
}

func newSession(target Target) (s *session, err error) {
	s = &session{Target: target}
	options := bindings.Options{Backend: target.Backend, Stderr: &s.output, Plotter: plot.New()}
	options.Debug.Check = true
	if target.Reference {
		options.Engine = eval.Device{}
	}
	s.vm = luavm.New(luavm.Options{Stdout: &s.output, Stderr: &s.output, Getenv: s.getenv})
	L := s.vm.State()
	s.module, err = bindings.Open(L, options)
	if err != nil {
		s.vm.Close()
		return nil, err
	}
	s.vm.SetScriptDir(filepath.Dir(target.File))
	words := L.NewTable()
	for i, word := range append([]string{target.File}, target.Args...) {
		words.RawSetInt(i, lua.LString(word))
	}
	L.SetGlobal("arg", words)
	// This is what stdlib/test.lua calls its runner.
	runner := L.SetFuncs(L.NewTable(), map[string]lua.LGFunction{
		"declare": s.declare, "add": s.add, "data": s.data, "output": s.written,
	})
	L.SetField(L.GetField(L.GetGlobal("package"), "loaded"), "tlua.testrun", runner)
	return s, nil
}

func (s *session) close() {
	_ = s.module.Close() // It cannot fail.
	s.vm.Close()
}

func (s *session) getenv(name string) (string, bool) {
	if value, ok := s.Env[name]; ok {
		return value, true
	}
	return os.LookupEnv(name)
}

// declare takes the targets that test.suite has worked out. When they are all that is wanted, it ends the run.
func (s *session) declare(L *lua.LState) int {
	s.declared = L.CheckString(1)
	if s.onDeclared != nil {
		s.onDeclared()
		L.RaiseError("the suite is declared")
	}
	return 0
}

// refuse returns nil and a problem, which tl.test raises at the script's line.
func refuse(L *lua.LState, problem string) int {
	L.Push(lua.LNil)
	L.Push(lua.LString(problem))
	return 2
}

func (s *session) add(L *lua.LState) int {
	if s.loaded {
		return refuse(L, "a case cannot be declared inside another")
	}
	s.cases = append(s.cases, testCase{L.CheckString(1), L.CheckFunction(2)})
	return 0
}

func (s *session) dataPath(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(s.File), name)
}

func (s *session) data(L *lua.LState) int {
	name := L.CheckString(1)
	if !slices.Contains(s.Data, name) {
		return refuse(L, spell.Unknown("file in the suite's data", name, s.Data).Error())
	}
	L.Push(lua.LString(s.dataPath(name)))
	return 1
}

func (s *session) written(L *lua.LState) int {
	L.Push(lua.LString(s.output.String()))
	return 1
}

// load checks the data, requires the deps, and runs the file, which declares the cases.
func (s *session) load(ctx context.Context) error {
	for _, name := range s.Data {
		if _, err := os.Stat(s.dataPath(name)); err != nil {
			return fmt.Errorf("the suite's data: %w", err)
		}
	}
	L := s.vm.State()
	for _, name := range s.Deps {
		if _, err := s.vm.Call(ctx, L.GetGlobal("require"), lua.LString(name)); err != nil {
			return fmt.Errorf("the suite's deps: %w", err)
		}
	}
	source, err := os.ReadFile(s.File)
	if err != nil {
		return err
	}
	chunk, err := luavm.Load(L, s.File, string(source))
	if err == nil {
		_, err = s.vm.Call(ctx, chunk)
	}
	s.loaded = true
	return err
}

// maxOutput is how many bytes are kept of what one case writes.
const maxOutput = 1 << 20

// transcript keeps the start of what is written to it.
type transcript struct {
	kept    []byte
	dropped int
}

func (t *transcript) Write(p []byte) (int, error) {
	room := min(len(p), maxOutput-len(t.kept))
	t.kept = append(t.kept, p[:room]...)
	t.dropped += len(p) - room
	return len(p), nil
}

func (t *transcript) String() string {
	if t.dropped > 0 {
		return fmt.Sprintf("%s\n(and %d more bytes)\n", t.kept, t.dropped)
	}
	return string(t.kept)
}
