package serving

import "slices"

// scheduler decides what a replica does in each step, and keeps the accounts of its cache.
type scheduler struct {
	*pool
	// prefillOnly says that another pool decodes.
	prefillOnly bool

	// A request waits, then has its prompt read, and then decodes. If preempted, it waits again, before the others.
	waiting, preempted []*request
	prefilling         []*request
	decoding           batch

	usedBytes int64
	admitted  int
	// blockedBy is what kept a request waiting when the last step was formed.
	blockedBy limit

	preemptions int
}

// limit is a reason that a replica admits no more requests.
type limit int

const (
	noLimit limit = iota
	cacheFull
	batchFull
	limitCount
)

func (s *scheduler) running() int { return len(s.prefilling) + s.decoding.Len() }

// heldBytes is what an admitted request has of the cache.
func (s *scheduler) heldBytes(r *request) int64 {
	final := r.Prompt + r.Output
	switch {
	case s.prefillOnly:
		return s.cache.bytes(r.Prompt, r.Prompt)
	case s.engine.Preemption:
		return s.cache.bytes(r.length(), final)
	default:
		return s.cache.bytes(final, final)
	}
}

// tokenBytes is how much more of the cache a request takes for each token that it is given.
func (s *scheduler) tokenBytes() int64 {
	if s.prefillOnly || !s.engine.Preemption {
		return 0
	}
	return s.cache.TokenBytes
}

// stepsWithRoom is how many more tokens the cache holds of every running request.
func (s *scheduler) stepsWithRoom() int {
	growth := s.tokenBytes() * int64(s.running())
	if growth == 0 {
		return longest
	}
	return int(min((s.cache.capacity-s.usedBytes)/growth, longest))
}

// makeRoom preempts the newest requests until the others can have their next token. One alone always can.
func (s *scheduler) makeRoom() {
	for s.stepsWithRoom() < 1 && s.running() > 1 {
		var newest *request
		if last := len(s.prefilling) - 1; last >= 0 {
			newest, s.prefilling = s.prefilling[last], s.prefilling[:last]
		} else {
			newest = s.decoding.takeNewest()
		}
		s.usedBytes -= s.heldBytes(newest)
		newest.transferred = false
		s.preempted = append(s.preempted, newest)
		s.preemptions++
	}
}

// next returns the request whose turn it is, if it was queued by some time and there is room for it.
func (s *scheduler) next(queuedBy float64) *request {
	var r *request
	switch {
	case len(s.preempted) > 0:
		r = s.preempted[len(s.preempted)-1]
	case len(s.waiting) > 0 && s.waiting[0].queued <= queuedBy:
		r = s.waiting[0]
	default:
		return nil
	}
	nextTokens := s.tokenBytes() * int64(s.running()+1)
	switch {
	case s.running() >= min(s.engine.MaxBatch, s.engine.MaxTokens*len(s.Stages)):
		s.blockedBy = batchFull
	case s.usedBytes+s.heldBytes(r)+nextTokens > s.cache.capacity:
		s.blockedBy = cacheFull
	default:
		return r
	}
	return nil
}

// admit gives the request that next returned its place in the cache.
func (s *scheduler) admit(r *request) {
	if len(s.preempted) > 0 {
		s.preempted = s.preempted[:len(s.preempted)-1]
	} else {
		s.waiting = s.waiting[1:]
	}
	s.admitted++
	r.turn = s.admitted
	r.cached = s.sharedTokens(r)
	s.usedBytes += s.heldBytes(r)
}

// sharedTokens is how much of a prompt the cache has already. Its last token is always read, for the logits.
func (s *scheduler) sharedTokens(r *request) int { return min(s.cache.prefix, r.Prompt-1) }

// admitTransferred lets the requests whose prompts another pool has read start to decode.
func (s *scheduler) admitTransferred(now float64) {
	for r := s.next(now); r != nil && r.transferred; r = s.next(now) {
		s.admit(r)
		r.firstToken = now
		s.decoding.add(r)
	}
}

// formStep fills the micro-batches of the next step, with requests that were queued by some time. It reports whether
// any prompt is read.
func (s *scheduler) formStep(step []microBatch, queuedBy float64) (readsPrompts bool) {
	taken := 0 // Of prefilling. A prompt has one chunk in a step, since the next chunk needs that one's keys.
	for i := range step {
		m := &step[i]
		m.decodes = (s.decoding.Len() + i) / len(step)
		m.chunks = s.chunksFor(m.chunks[:0], s.promptBudget(m.decodes), taken, queuedBy)
		taken += len(m.chunks)
	}
	if taken > 0 && !s.engine.MixedSteps {
		for i := range step {
			step[i].decodes = 0
		}
	}
	return taken > 0
}

func (s *scheduler) promptBudget(decodes int) int {
	if s.engine.MixedSteps {
		return s.engine.MaxTokens - decodes
	}
	return s.engine.MaxTokens
}

// chunksFor spends a budget of tokens on the prompts that are being read, past the first that are taken, and then on
// new ones.
func (s *scheduler) chunksFor(chunks []chunk, budget, taken int, queuedBy float64) []chunk {
	for left := budget; left > 0; taken++ {
		if taken == len(s.prefilling) {
			r := s.next(queuedBy)
			if r == nil || r.transferred {
				break
			}
			unread := r.length() - s.sharedTokens(r)
			waitsForWholeStep := !s.engine.ChunkedPrefill && unread > left && unread <= budget
			if waitsForWholeStep {
				break
			}
			s.admit(r)
			s.prefilling = append(s.prefilling, r)
		}
		r := s.prefilling[taken]
		unread := r.length() - r.cached
		chunks = append(chunks, chunk{request: r, tokens: min(unread, left), past: r.cached, isLast: unread <= left})
		left -= min(unread, left)
	}
	return chunks
}

// decoded accounts for some steps in which all that decode got a token.
func (s *scheduler) decoded(steps int) {
	s.decoding.advance(steps)
	s.usedBytes += s.tokenBytes() * int64(steps*s.decoding.Len())
}

// read accounts for a chunk. After the last of its prompt, the request has a new token, and is in no list.
func (s *scheduler) read(c chunk) {
	c.request.cached += c.tokens
	if !c.isLast {
		return
	}
	s.usedBytes -= s.heldBytes(c.request)
	c.request.generated++
	s.usedBytes += s.heldBytes(c.request)
	index := slices.Index(s.prefilling, c.request)
	s.prefilling = slices.Delete(s.prefilling, index, index+1)
}

func (s *scheduler) release(r *request) { s.usedBytes -= s.heldBytes(r) }
