package pipeline

// cursor follows one stage through its program, and works out the chunk and the micro-batch of each action.
type cursor struct {
	Schedule
	stage int
	turns []turn

	// step is what the stage does next. It is empty at the end.
	step []Pass
	// program starts with the current stretch, of which stepsTaken steps are done.
	program    []stretch
	stepsTaken int

	// turnsTaken counts the passes of each phase so far, and takenInRound those of actions that name their round.
	turnsTaken   [PhaseCount]int
	takenInRound [2][PhaseCount]int
	// deferred is the queue of backward passes whose weight gradients are yet to come.
	deferred []Pass
}

// cursors returns one for each stage, at its first step.
func (s Schedule) cursors() []*cursor {
	turns, groupSize := s.turns()
	cursors := make([]*cursor, s.Stages)
	for stage := range cursors {
		cursors[stage] = &cursor{Schedule: s, stage: stage, turns: turns, program: s.program(stage, groupSize)}
		cursors[stage].advance()
	}
	return cursors
}

// advance moves to the next step that has any passes.
func (c *cursor) advance() {
	c.step = c.step[:0]
	for len(c.step) == 0 && len(c.program) > 0 {
		current := c.program[0]
		if c.stepsTaken == current.times*len(current.steps) {
			c.program, c.stepsTaken = c.program[1:], 0
			continue
		}
		for _, a := range current.steps[c.stepsTaken%len(current.steps)] {
			if pass, ok := c.take(a); ok {
				c.step = append(c.step, pass)
			}
		}
		c.stepsTaken++
	}
}

// take returns the pass that an action stands for, or false if the pipeline has no such pass.
func (c *cursor) take(a action) (Pass, bool) {
	if a.phase == Weights {
		return c.takeDeferred()
	}
	next := c.nextTurn(a)
	if next.microBatch >= c.MicroBatches || a.phase == Backward && !c.Trains {
		return Pass{}, false
	}
	pass := Pass{Chunk: c.ChunkOf(c.stage, next.round), MicroBatch: next.microBatch, Phase: a.phase}
	if a.phase == Backward && c.Kind.DefersWeightGradients() {
		c.deferred = append(c.deferred, pass)
	}
	return pass, true
}

func (c *cursor) nextTurn(a action) turn {
	if a.round != roundInTurn {
		next := turn{a.round, c.takenInRound[a.round][a.phase]}
		c.takenInRound[a.round][a.phase]++
		return next
	}
	next := c.turns[c.turnsTaken[a.phase]]
	c.turnsTaken[a.phase]++
	if a.phase == Backward {
		next.round = c.Rounds - 1 - next.round
	}
	return next
}

func (c *cursor) takeDeferred() (Pass, bool) {
	if len(c.deferred) == 0 {
		return Pass{}, false
	}
	pass := c.deferred[0]
	c.deferred = c.deferred[1:]
	pass.Phase = Weights
	return pass, true
}
