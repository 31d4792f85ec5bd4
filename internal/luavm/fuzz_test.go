package luavm_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/luavm"
)

func smallSandbox() luavm.Options {
	return luavm.Options{Sandbox: &luavm.Sandbox{Steps: 50_000, StringBytes: 1 << 16}}
}

// pucFunction returns a chunk as a function from strings to a string, run by one process of PUC Lua 5.1.
func pucFunction(f *testing.F, chunk string) func(t *testing.T, args ...string) string {
	if _, err := exec.LookPath("lua5.1"); err != nil {
		f.Skip("lua5.1, the oracle, is not installed")
	}
	command := exec.CommandContext(f.Context(), "lua5.1", "-e", `local function f(...) `+chunk+` end
		for count in io.lines() do
			local args = {}
			for i = 1, count do args[i] = io.read(io.read() + 1):sub(2) end
			local result = f(unpack(args))
			io.write(#result, "\n", result)
			io.flush()
		end`)
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	if err := errors.Join(inErr, outErr, command.Start()); err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = command.Wait() }) // The context has killed it.
	results := bufio.NewReader(out)
	return func(t *testing.T, args ...string) string {
		request := fmt.Sprintln(len(args))
		for _, arg := range args {
			request += fmt.Sprintf("%d\n:%s", len(arg), arg)
		}
		var length int
		_, writeErr := io.WriteString(in, request)
		_, scanErr := fmt.Fscanln(results, &length)
		result := make([]byte, length)
		if _, err := io.ReadFull(results, result); errors.Join(writeErr, scanErr, err) != nil {
			t.Fatalf("lua5.1: %v", errors.Join(writeErr, scanErr, err))
		}
		return string(result)
	}
}

// FuzzChunk checks that a text compiles if PUC Lua compiles it, and only then, and runs without a fault of ours.
func FuzzChunk(f *testing.F) {
	for seed := range uint64(2) {
		f.Add(randomProgram(seed))
	}
	f.Add("local a, b = ... a, b = b, a " +
		"return a and -1e3 or not #{ [1] = 0x1F, x = '\\65\\n', [==[\n]]]==], ... } --[[ ]]")
	f.Add("for i = 1, 3, 2 do repeat local x = function(...) return i, ... end if x then break end until x() end")
	f.Add("local t = {} function t:f(a) while a < 3 do a = a .. 1 + 2 ^ 3 % 4 end end " +
		"for k, v in pairs(t) do t:f '1' end")
	puc := pucFunction(f, `return select(2, loadstring(..., "=case")) or ""`)
	f.Fuzz(func(t *testing.T, source string) {
		source = " " + source // Else it may start as a binary chunk does, or as only a file may.
		vm := newVM(t, smallSandbox())
		chunk, err := luavm.Load(vm.State(), "case", source)
		// PUC takes a zero byte after a number for part of it.
		if want := puc(t, source); (err == nil) != (want == "") && !strings.Contains(source, "\x00") {
			t.Fatalf("got error %v, and PUC %q", err, want)
		}
		if err == nil {
			_, err = vm.Call(t.Context(), chunk)
		}
		if err != nil && strings.Contains(err.Error(), "internal error: ") {
			t.Fatal(err)
		}
	})
}

// FuzzPatterns compares matching and formatting with PUC Lua's.
func FuzzPatterns(f *testing.F) {
	const chunk = `local subject, pattern, text = ...
		local lines = {}
		local function note(ok, ...)
			local results = { ... }
			for i = 1, select("#", ...) do results[i] = tostring(results[i]) end
			local line = table.concat(results, " ")
			lines[#lines + 1] = (ok or line:find("internal error: ")) and line or "fails"
		end
		note(pcall(string.find, subject, pattern))
		note(pcall(string.match, subject, pattern, -3))
		note(pcall(string.gsub, subject, pattern, text))
		note(pcall(function() for a, b in subject:gmatch(pattern) do note(true, a, b) end end))
		-- What C makes of a number that an int cannot hold is undefined.
		note(pcall(string.format, text, 65, 0.25, math.abs(tonumber(subject) or 0) < 2 ^ 31 and subject or ""))
		return table.concat(lines, "\n")`
	f.Add("key = (a (b)) 12", "^(%w+)%s*=()%s-(%b())", "%2%%%0")
	f.Add("THE (quick) fox", "%f[%a][^%l-]?(.)%1*$", "%-5d|%+.3e|%10.2s")
	f.Add("a]-b\n", "[]a-c%]]+", "%c %#g %q")
	f.Add("2202222222022222", "[0-0]", "%X%X%c")
	puc, vm := pucFunction(f, chunk), newVM(f, smallSandbox())
	ours, err := luavm.Load(vm.State(), "case", chunk)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, subject, pattern, text string) {
		got, err := vm.Call(t.Context(), ours, lua.LString(subject), lua.LString(pattern), lua.LString(text))
		isTooMuchWork := errors.Is(err, limit.ErrExceeded) || len(subject)*len(text) > 1<<12 // PUC has no limits.
		endsEarlyInC := strings.Contains(fmt.Sprint(subject, pattern, text, got), "\x00")
		if isTooMuchWork || endsEarlyInC {
			return
		}
		if want := puc(t, subject, pattern, text); err != nil || got[0].String() != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}
