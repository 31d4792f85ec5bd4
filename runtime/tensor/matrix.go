package tensor

import (
	"errors"
	"fmt"
)

// Matrix is the part of gonum's mat.Matrix that [FromMatrix] reads.
type Matrix interface {
	Dims() (rows, columns int)
	At(row, column int) float64
}

var errNoTensor = errors.New("the tensor is nil")

// FromMatrix copies a matrix into an F64 tensor. It has two axes, or one for a column that is a mat.Vector.
func FromMatrix(m Matrix) (*Tensor, error) {
	if m == nil {
		return nil, errors.New("the matrix is nil")
	}
	rows, columns := m.Dims()
	shape := Shape{rows, columns}
	if err := shape.Check(); err != nil {
		return nil, err
	}
	if _, isVector := m.(interface{ AtVec(int) float64 }); isVector && columns == 1 {
		shape = Shape{rows}
	}
	x := New(Type{F64, shape})
	elements := Data[float64](x)
	for row := range rows {
		for column := range columns {
			elements[row*columns+column] = m.At(row, column)
		}
	}
	return x, nil
}

// ToMatrix copies a tensor of any dtype into what a constructor makes of its rows, as in ToMatrix(x, mat.NewDense).
// A tensor with one axis is a column.
func ToMatrix[M any](x *Tensor, newMatrix func(rows, columns int, elements []float64) M) (m M, err error) {
	switch {
	case x == nil:
		return m, errNoTensor
	case x.typ.Rank() != 1 && x.typ.Rank() != 2:
		return m, fmt.Errorf("a matrix has 2 axes, or 1 for a column; got %v", x.typ)
	case x.Shape().Size() == 0: // gonum would panic.
		return m, fmt.Errorf("a matrix needs at least one element, got %v", x.typ)
	}
	rows := x.Shape()[0]
	return newMatrix(rows, x.Shape().Size()/rows, x.Floats()), nil
}
