package mlir

import (
	"fmt"
	"strings"
)

const (
	bytecodeMagic = "ML\xefR"
	lowerInJAX    = "jax.jit(f).lower(*args).as_text(debug_info=True)"
	lowerInTorch  = "torchax.export.exported_program_to_stablehlo(program)[1].mlir_module()"
)

// refuseOtherForm knows the other forms in which users keep a program, and says which line of Python gives ours.
func refuseOtherForm(name, text string) error {
	starts := func(prefix string) bool { return strings.HasPrefix(strings.TrimLeft(text, " \t\r\n"), prefix) }
	isBinary := strings.ContainsRune(text[:min(len(text), 16)], 0)
	var form, line string
	switch {
	case starts(bytecodeMagic):
		form, line = "is MLIR bytecode", lowerInJAX
	case starts("HloModule"):
		form, line = "is HLO, which comes after compile()", lowerInJAX
	case starts("{ lambda"):
		form, line = "is a jaxpr", lowerInJAX
	case starts("ExportedProgram"), starts("graph()"), starts("class GraphModule"):
		form, line = "is a listing of a PyTorch program", lowerInTorch
	case starts("PK\x03\x04"):
		form = "is a zip archive, such as torch.export.save writes"
		line = strings.Replace(lowerInTorch, "(program)", "(torch.export.load(path))", 1)
	case isBinary && strings.Contains(text, bytecodeMagic):
		form, line = "is a serialised jax.export", "jax.export.deserialize(bytearray(data)).mlir_module()"
	default:
		return nil
	}
	return fmt.Errorf("%s %s; save the text of %s instead", name, form, line)
}
