package memory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/runtime/tensor"
)

// maxListed is how many values an error names.
const maxListed = 5

// outOfMemory returns an error that states a problem and lists the largest of some values.
func outOfMemory(problem string, values []report.Value) error {
	values = slices.DeleteFunc(values, func(v report.Value) bool { return v.Bytes == 0 })
	slices.SortStableFunc(values, func(a, b report.Value) int { return cmp.Compare(b.Bytes, a.Bytes) })
	text := "out of memory: " + problem
	if len(values) > 0 {
		text += ". The largest values are:"
	}
	for _, v := range values[:min(len(values), maxListed)] {
		text += strings.TrimRight(fmt.Sprintf("\n  %9s  %s  %s", size(v.Bytes), v.What, v.Where), " ")
	}
	return limit.Errorf(limit.ErrMemory, "%s", text)
}

func liveTensor(t tensor.Type, bytes int64) report.Value {
	return report.Value{What: "a live tensor, " + t.String(), Bytes: bytes}
}

func size(bytes int64) string { return units.Bytes(float64(bytes)) }
