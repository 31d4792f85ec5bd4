package tokenizer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/tlua/tlua/internal/jinja"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/strftime"
)

// Chat is a conversation to lay out. Its values are as [jinja.Render] takes them.
type Chat struct {
	// Messages are each a [*jinja.Dict] with a role.
	Messages []any
	// Tools, unless nil, are the JSON schemas of the functions that the model may call.
	Tools []any
	// AddGenerationPrompt ends the text with the start of the model's turn.
	AddGenerationPrompt bool
	// Variables are any others that the template reads, such as enable_thinking.
	Variables map[string]any
	// Template, unless empty, replaces the model's own.
	Template string
	// Now is the time that the template sees.
	Now time.Time
}

// HasChat reports whether the model has a chat template.
func (t *Tokenizer) HasChat() bool { return t.chatTemplates["default"] != "" }

// Render returns the text of a chat. That has its special tokens already, so it is to be encoded bare.
func (t *Tokenizer) Render(ctx context.Context, memory limit.Memory, chat Chat) (string, error) {
	variables := map[string]any{
		"tools":           nil,
		"documents":       nil,
		"raise_exception": jinja.Function(func(message string) (string, error) { return "", errors.New(message) }),
		"strftime_now":    jinja.Function(chat.formatNow),
	}
	for role, content := range t.named {
		variables[role] = content
	}
	maps.Copy(variables, chat.Variables)
	variables["messages"] = chat.Messages
	variables["add_generation_prompt"] = chat.AddGenerationPrompt
	source := t.chatTemplates["default"]
	if chat.Tools != nil {
		variables["tools"] = chat.Tools
		source = cmp.Or(t.chatTemplates["tool_use"], source)
	}
	source = cmp.Or(chat.Template, source)
	if source == "" {
		return "", errors.New("the model has no chat template; take one that is tuned for chat, or pass a template")
	}
	text, err := jinja.Render(ctx, memory, source, variables)
	if err != nil {
		return "", fmt.Errorf("the chat template, %w", err)
	}
	return text, nil
}

func (c Chat) formatNow(format string) (string, error) {
	const maxFormatBytes = 1000
	if len(format) > maxFormatBytes {
		return "", fmt.Errorf("the format of a date is longer than %d bytes", maxFormatBytes)
	}
	return strftime.Format(c.Now, format), nil
}

// SpecialTokenIn returns a special token that a text spells out, or "". In a message, such a token could end that
// message and forge another.
func (t *Tokenizer) SpecialTokenIn(ctx context.Context, memory limit.Memory, text string) (found string, err error) {
	err = limit.Run(ctx, memory, func(guard *limit.Guard) error {
		e := encoder{Tokenizer: t, guard: guard}
		e.extractAll(text, func(piece) {})
		for _, id := range e.ids {
			if token := t.added.byID[id]; token.Special {
				found = cmp.Or(found, token.Content)
			}
		}
		return nil
	})
	return found, err
}
