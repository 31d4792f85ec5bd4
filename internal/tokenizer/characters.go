package tokenizer

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/rangetable"
)

// The classes of characters, as Hugging Face's library has them. It takes some from the tables of an older Unicode,
// so a character that was added since is not punctuation or an accent to it, and must not be to us.

const (
	categoriesVersion  = "8.0.0"
	normalFormsVersion = "9.0.0"
)

func existsIn(version string, r rune) bool { return unicode.Is(rangetable.Assigned(version), r) }

func isControl(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co) && existsIn(categoriesVersion, r)
}

// isPunctuation counts ASCII's symbols too, such as $ and +.
func isPunctuation(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsPunct(r) || unicode.IsSymbol(r)
	}
	return unicode.IsPunct(r) && existsIn(categoriesVersion, r)
}

func isNonspacingMark(r rune) bool {
	return r >= utf8.RuneSelf && unicode.Is(unicode.Mn, r) && existsIn(categoriesVersion, r)
}

func isCombiningMark(r rune) bool { return unicode.IsMark(r) && existsIn(normalFormsVersion, r) }

// isWordCharacter is \w as Unicode's standard for regular expressions defines it.
func isWordCharacter(r rune) bool {
	isAlphabetic := unicode.In(r, unicode.L, unicode.Nl, unicode.Other_Alphabetic)
	return isAlphabetic || unicode.In(r, unicode.M, unicode.Nd, unicode.Pc, unicode.Join_Control)
}

// chinese is the blocks of CJK ideographs that BERT knows.
var chinese = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x3400, Hi: 0x4DBF, Stride: 1},
		{Lo: 0x4E00, Hi: 0x9FFF, Stride: 1},
		{Lo: 0xF900, Hi: 0xFAFF, Stride: 1},
	},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1},
		{Lo: 0x2A700, Hi: 0x2B81F, Stride: 1},
		{Lo: 0x2B920, Hi: 0x2CEAF, Stride: 1},
		{Lo: 0x2F800, Hi: 0x2FA1F, Stride: 1},
	},
}

func isChinese(r rune) bool { return unicode.Is(chinese, r) }
