package tokenizer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/limit"
)

// postProcessor says where special tokens go around one text, and around a pair. The zero value adds none.
type postProcessor struct{ single, pair layout }

// layout is the parts of an encoding in order, such as [CLS] A [SEP] B [SEP].
type layout []slot

// slot is the ids of a special token, or else of one of the texts.
type slot struct {
	special []int32
	// text is 0 or 1, or none for a special token.
	text    int
	segment int32
}

func tokenSlot(id, segment int32) slot      { return slot{[]int32{id}, none, segment} }
func textSlot(text int, segment int32) slot { return slot{nil, text, segment} }

func bertLayouts(cls, sep int32) postProcessor {
	single := layout{tokenSlot(cls, 0), textSlot(0, 0), tokenSlot(sep, 0)}
	return postProcessor{single, slices.Concat(single, layout{textSlot(1, 1), tokenSlot(sep, 1)})}
}

func robertaLayouts(cls, sep int32) postProcessor {
	single := layout{tokenSlot(cls, 0), textSlot(0, 0), tokenSlot(sep, 0)}
	return postProcessor{single, slices.Concat(single, layout{tokenSlot(sep, 0), textSlot(1, 0), tokenSlot(sep, 0)})}
}

// surroundingLayouts put the same ids before and after each text. The second text has a segment of its own choice.
func surroundingLayouts(before, after []int32, secondSegment int32) postProcessor {
	surround := func(text int, segment int32) layout {
		return layout{{before, none, segment}, textSlot(text, segment), {after, none, segment}}
	}
	return postProcessor{surround(0, 0), slices.Concat(surround(0, 0), surround(1, secondSegment))}
}

func newPostProcessor(c component) (postProcessor, error) {
	switch c.Type {
	case "", "ByteLevel": // That one only moves offsets.
		return postProcessor{}, nil
	case "Sequence":
		parts, err := buildAll(c.Processors, newPostProcessor)
		parts = slices.DeleteFunc(parts, func(p postProcessor) bool { return p.single == nil })
		if len(parts) > 1 {
			err = errors.New("a post_processor that adds special tokens twice is not supported")
		}
		return append(parts, postProcessor{})[0], err
	case "BertProcessing", "RobertaProcessing":
		cls, hasCls := c.Cls[1].(float64)
		sep, hasSep := c.Sep[1].(float64)
		if !hasCls || !hasSep {
			return postProcessor{}, fmt.Errorf("%s needs a cls and a sep, each a token and its id", c.Type)
		}
		if c.Type == "BertProcessing" {
			return bertLayouts(int32(cls), int32(sep)), nil
		}
		return robertaLayouts(int32(cls), int32(sep)), nil
	case "TemplateProcessing":
		single, singleErr := c.templateLayout(c.Single, "A")
		pair, pairErr := c.templateLayout(c.Pair, "A", "B")
		return postProcessor{single, pair}, errors.Join(singleErr, pairErr)
	default:
		return postProcessor{}, unsupported("post_processor", c.Type)
	}
}

func (c component) templateLayout(items []templateItem, texts ...string) (slots layout, _ error) {
	for _, item := range items {
		switch {
		case item.SpecialToken != nil:
			token, ok := c.SpecialTokens[item.SpecialToken.ID]
			if !ok {
				return nil, fmt.Errorf("the post_processor has no id for its token %.40q", item.SpecialToken.ID)
			}
			slots = append(slots, slot{token.IDs, none, item.SpecialToken.TypeID})
		case item.Sequence != nil && slices.Contains(texts, item.Sequence.ID):
			slots = append(slots, textSlot(slices.Index(texts, item.Sequence.ID), item.Sequence.TypeID))
		default:
			return nil, errors.New("the post_processor's template has an item that is neither a token nor a text")
		}
	}
	return slots, nil
}

// layoutFor returns the layout of one text or two. A bare one has no special tokens.
func (p postProcessor) layoutFor(texts int, bare bool) layout {
	slots := p.single
	if texts == 2 {
		slots = p.pair
	}
	if slots == nil {
		return layout{textSlot(0, 0), textSlot(1, 1)}[:texts]
	}
	if bare {
		return slices.DeleteFunc(slices.Clone(slots), func(s slot) bool { return s.text == none })
	}
	return slots
}

func (l layout) specialCount() (count int) {
	for _, s := range l {
		count += len(s.special)
	}
	return count
}

func (l layout) fill(guard *limit.Guard, texts [][]int32) (encoding Encoding) {
	const bytesPerID = 8
	for _, s := range l {
		ids := s.special
		if s.text != none {
			ids = texts[s.text]
		}
		guard.Work(len(ids))
		guard.Reserve(bytesPerID * len(ids))
		encoding.IDs = append(encoding.IDs, ids...)
		encoding.Types = append(encoding.Types, slices.Repeat([]int32{s.segment}, len(ids))...)
	}
	return encoding
}

// truncate shortens one text or two to leave room for the special tokens. Of two, the longer loses first: with room
// for 7, lengths of 2 and 9 become 2 and 5, and lengths of 9 and 6 become 4 and 3.
func truncate(texts [][]int32, maxLength, specialCount int, fromLeft bool) error {
	room := maxLength - specialCount
	if room < len(texts) {
		const format = "a max_length of %d leaves no room for text beside the %d special tokens"
		return fmt.Errorf(format, maxLength, specialCount)
	}
	keep := func(i, count int) {
		count = min(count, len(texts[i]))
		if fromLeft {
			texts[i] = texts[i][len(texts[i])-count:]
		} else {
			texts[i] = texts[i][:count]
		}
	}
	if len(texts) == 1 {
		keep(0, room)
		return nil
	}
	shorter, longer := 0, 1
	if len(texts[0]) > len(texts[1]) {
		shorter, longer = 1, 0
	}
	keep(shorter, room/2)
	keep(longer, room-len(texts[shorter]))
	return nil
}
