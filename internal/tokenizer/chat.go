package tokenizer

// HasChat reports whether the model has a chat template.
func (t *Tokenizer) HasChat() bool { return len(t.chatTemplates) > 0 }
