package tokenizer

import (
	"strings"
	"sync"
	"unicode/utf8"
)

// gpt2Words is how GPT-2 cuts a text into words, each with the space before it.
const gpt2Words = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

// byteAlphabet is GPT-2's way to spell any bytes in visible characters. A byte that is a visible character of Latin-1
// stands for itself, and the others take U+0100 and on, in order: a space is Ġ, and a new line Ċ.
type byteAlphabet struct {
	characters [256]rune
	bytes      map[rune]byte
}

var alphabet = sync.OnceValue(func() *byteAlphabet {
	const softHyphen = 0xAD
	a := &byteAlphabet{bytes: map[rune]byte{}}
	spare := rune(0x100)
	for b := range rune(256) {
		character := b
		isVisible := '!' <= b && b <= '~' || '¡' <= b && b != softHyphen
		if !isVisible {
			character = spare
			spare++
		}
		a.characters[b], a.bytes[character] = character, byte(b)
	}
	return a
})

func toByteLevel(text string) string {
	characters := &alphabet().characters
	var out strings.Builder
	out.Grow(2 * len(text))
	for _, b := range []byte(text) {
		out.WriteRune(characters[b])
	}
	return out.String()
}

// fromByteLevel returns the bytes that a token spells. One with other characters is an added token, and stays as it is.
func fromByteLevel(token string) string {
	bytes := make([]byte, 0, utf8.RuneCountInString(token))
	for _, character := range token {
		b, ok := alphabet().bytes[character]
		if !ok {
			return token
		}
		bytes = append(bytes, b)
	}
	return string(bytes)
}
