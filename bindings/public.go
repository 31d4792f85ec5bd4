package bindings

import (
	"github.com/tlua/tlua/internal/mesh"
	"github.com/tlua/tlua/internal/report"
	"github.com/tlua/tlua/internal/runtime/client"
	hostclient "github.com/tlua/tlua/runtime/client"
	hostmesh "github.com/tlua/tlua/runtime/mesh"
	hostreport "github.com/tlua/tlua/runtime/report"
)

// toPublic returns a value of the module's as the type that hosts know it by, or nil if it has none.
func toPublic(value any) any {
	switch value := value.(type) {
	case *client.Array:
		return (*hostclient.Array)(value)
	case *mesh.Mesh:
		return (*hostmesh.Mesh)(value)
	case *mesh.Attr:
		return (*hostmesh.Attr)(value)
	case *report.Report:
		return (*hostreport.Report)(report.Seal(value))
	}
	return nil
}

// fromPublic is the inverse of toPublic.
func fromPublic(value any) any {
	switch value := value.(type) {
	case *hostclient.Array:
		return (*client.Array)(value)
	case *hostmesh.Mesh:
		return (*mesh.Mesh)(value)
	case *hostmesh.Attr:
		return (*mesh.Attr)(value)
	case *hostreport.Report:
		return (*report.Sealed)(value).Open()
	}
	return nil
}
