package peek

import (
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"
)

func TestAChangedFieldIsAnError(t *testing.T) {
	if err := Check(); err != nil {
		t.Fatal(err)
	}
	defer func() { missing = nil }()
	find[lua.LTable]("array", "[]int")
	if err := compare(); err == nil || !strings.Contains(err.Error(), "has changed lua.LTable.array") {
		t.Errorf("got error %v", err)
	}
}
