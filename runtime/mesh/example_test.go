package mesh_test

import (
	"fmt"

	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ExampleAttr_Block() {
	rows := must(must(mesh.Parse("x=4")).Spec("x,-"))
	for position := range rows.Blocks() {
		block := rows.Block(tensor.Shape{5, 3}, position)
		fmt.Println(block.Shape, "from row", block.Start[0])
	}
	// Output:
	// [2,3] from row 0
	// [2,3] from row 2
	// [1,3] from row 4
	// [0,3] from row 5
}

func ExampleMesh_Attr() {
	const dp, tp = 0, 1
	m := must(mesh.Parse("dp=2,tp=4"))
	partialSums := must(m.Attr([][]int{{dp}, {}}, []int{tp}, mesh.Sum))
	fmt.Println(partialSums)
	fmt.Println(partialSums.Reduced())
	// Output:
	// [dp,-] pending sum over tp on mesh dp=2,tp=4
	// [dp,-] on mesh dp=2,tp=4
}

func ExampleMesh_Sub() {
	fmt.Println(must(must(mesh.Parse("dp=2,tp=4")).Sub(0, 1)))
	fmt.Println(must(must(mesh.Parse("dp=2,tp=8")).Sub(0, 1)))
	// Output:
	// tp=4 on [4 5 6 7]
	// tp=8 on [8..15]
}

func ExampleMesh_Index() {
	const x, y = 0, 1
	m := must(mesh.Parse("x=2,y=3"))
	fmt.Println(m.Index(4, []int{y}), m.Index(4, []int{y, x}))
	fmt.Println(m.Move(4, []int{y}, 2), m.Along(4, []int{x}))
	// Output:
	// 1 3
	// 5 [1 4]
}
