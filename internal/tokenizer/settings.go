package tokenizer

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// settings is what tokenizer_config.json and its older companions say about a tokenizer.
type settings struct {
	Class          string  `json:"tokenizer_class"`
	MaxLength      float64 `json:"model_max_length"`
	PaddingSide    string  `json:"padding_side"`
	TruncationSide string  `json:"truncation_side"`
	SplitSpecial   bool    `json:"split_special_tokens"`
	// Added is by id. Where it is nil, older files list the added tokens.
	Added         map[int]addedToken `json:"added_tokens_decoder"`
	ChatTemplates chatTemplates      `json:"chat_template"`

	// These are for the classes that transformers builds afresh.
	Lowercase      *bool `json:"do_lower_case"`
	StripAccents   *bool `json:"strip_accents"`
	SpaceChinese   *bool `json:"tokenize_chinese_chars"`
	AddPrefixSpace *bool `json:"add_prefix_space"`
	Legacy         bool
	AddBOS         bool `json:"add_bos_token"`
	AddEOS         bool `json:"add_eos_token"`
	ExtraIDs       *int `json:"extra_ids"`

	// named has the tokens with a role, such as "eos_token". One with no content is switched off.
	named map[string]addedToken
	// extra is the special tokens without a role.
	extra []addedToken
	// resetsFlags gives every special token the default flags, whatever the files say.
	resetsFlags bool
	// fields is the whole of tokenizer_config.json.
	fields map[string]json.RawMessage
}

// standardRoles is in the order in which tokens that are new to the vocabulary get their ids.
var standardRoles = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

func (f *folder) readSettings() *settings {
	s := &settings{named: map[string]addedToken{}}
	if f.readJSON(settingsFile, s) {
		f.check(settingsFile, json.Unmarshal(f.contents[settingsFile], &s.fields))
		f.check(settingsFile, s.readSpecialTokens(s.fields))
	}
	for _, side := range []string{s.PaddingSide, s.TruncationSide} {
		if side != "" && side != "left" && side != "right" {
			f.check(settingsFile, fmt.Errorf("a side must be left or right, not %.40q", side))
		}
	}
	var special map[string]json.RawMessage
	if s.Added == nil && f.readJSON(specialFile, &special) {
		f.check(specialFile, s.readSpecialTokens(special))
	}
	fromFiles := chatTemplates{}
	for name, file := range map[string]string{"default": templateFile, "tool_use": toolTemplateFile} {
		if source, ok := f.read(file); ok {
			fromFiles[name] = string(source)
		}
	}
	if len(fromFiles) > 0 {
		s.ChatTemplates = fromFiles
	}
	return s
}

func (s *settings) readSpecialTokens(fields map[string]json.RawMessage) error {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value := fields[key]
		isObject := value[0] == '{'
		isToken := isObject || value[0] == '"' || string(value) == "null"
		var err error
		switch {
		case strings.HasSuffix(key, "_token") && isToken:
			var token addedToken
			err = json.Unmarshal(value, &token)
			s.named[key] = token
		case key == "extra_special_tokens" && isObject:
			err = json.Unmarshal(value, &s.named)
		case key == "extra_special_tokens" || key == "additional_special_tokens":
			var tokens []addedToken
			err = json.Unmarshal(value, &tokens)
			s.extra = append(s.extra, tokens...)
		}
		if err != nil {
			return fmt.Errorf("%s must have a token's text, or an object with its content", key)
		}
	}
	return nil
}

// setDefault names the token for a role, unless the files have done so.
func (s *settings) setDefault(role, content string) {
	if _, ok := s.named[role]; !ok {
		s.named[role] = addedToken{Content: content, Special: true}
	}
}

// specialTokens lists the tokens with a role, and then the others.
func (s *settings) specialTokens() (tokens []addedToken) {
	ownRoles := slices.DeleteFunc(slices.Sorted(maps.Keys(s.named)), func(role string) bool {
		return slices.Contains(standardRoles, role)
	})
	for _, role := range slices.Concat(standardRoles, ownRoles) {
		token := s.named[role]
		token.Special = true
		tokens = append(tokens, token)
	}
	return append(tokens, s.extra...)
}

func (s *settings) hasRole(content string) bool {
	for _, token := range s.named {
		if token.Content == content {
			return true
		}
	}
	return false
}

// listedTokens returns the added tokens that the files list, in the order of their ids.
func (f *folder) listedTokens(s *settings, inSpec []addedToken) []addedToken {
	byID := s.Added
	if byID == nil {
		byID = map[int]addedToken{}
		var ids map[string]int
		f.readJSON(addedFile, &ids)
		isSpecial := map[string]bool{}
		for _, token := range s.specialTokens() {
			isSpecial[token.Content] = true
		}
		for _, content := range slices.Sorted(maps.Keys(ids)) {
			byID[ids[content]] = addedToken{Content: content, Special: isSpecial[content]}
		}
		for _, token := range inSpec {
			byID[token.FileID] = token
		}
	}
	var tokens []addedToken
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		tokens = append(tokens, byID[id])
	}
	return tokens
}

// withClass returns tokenizer_config.json, but naming a class, so that a saved tokenizer needs no config.json.
func (s *settings) withClass(class string) []byte {
	fields := map[string]any{}
	for key, value := range s.fields {
		fields[key] = value
	}
	fields["tokenizer_class"] = class
	text, _ := json.MarshalIndent(fields, "", "  ") // It was JSON before.
	return append(text, '\n')
}

// chatTemplates has the source of each template by name. A file has one text, or a list of names and templates.
type chatTemplates map[string]string

func (c *chatTemplates) UnmarshalJSON(text []byte) error {
	var list []struct{ Name, Template string }
	*c = chatTemplates{}
	if text[0] == '"' {
		var source string
		err := json.Unmarshal(text, &source)
		(*c)["default"] = source
		return err
	}
	err := json.Unmarshal(text, &list)
	for _, entry := range list {
		(*c)[entry.Name] = entry.Template
	}
	return err
}
