package xla

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"testing"
)

// figures are those of truth.py: of XLA's compiled program, and of tlua's report.
type figures struct {
	XLABytes  float64 `json:"xla_bytes"`
	TluaBytes float64 `json:"tlua_bytes"`
}

// The GPT is the program in which XLA's own layouts go most wrong.
func TestReportsAndTheirAdviceHoldUnderXLA(t *testing.T) {
	needJAX(t)
	t.Parallel()
	tlua := filepath.Join(t.TempDir(), "tlua")
	must(exec.CommandContext(t.Context(), "go", "build", "-o", tlua, "../../cmd/tlua").Output())
	rows := json.NewDecoder(bytes.NewReader(must(python(t, "truth.py", tlua, "gpt").Output())))
	advised := 0
	for rows.More() {
		var row struct {
			Program     string
			Plain       figures
			Constrained *figures
		}
		if err := rows.Decode(&row); err != nil {
			t.Fatal(err)
		}
		if ratio := row.Plain.TluaBytes / row.Plain.XLABytes; ratio < 0.65 || ratio > 1.1 {
			t.Errorf("%s: the report has %.2f of XLA's bytes", row.Program, ratio)
		}
		if row.Constrained == nil {
			continue
		}
		advised++
		if row.Constrained.XLABytes > 0.6*row.Plain.XLABytes {
			t.Errorf("%s: with the constraints XLA moves %v bytes, and without %v", row.Program,
				row.Constrained.XLABytes, row.Plain.XLABytes)
		}
	}
	if advised != 3 {
		t.Errorf("%d programs got advice, want the three under FSDP", advised)
	}
}
