package op

func linearAlgebra() []Def { return nil }
