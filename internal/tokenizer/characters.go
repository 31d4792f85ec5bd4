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

// formerCategory has the characters that Unicode has since moved into or out of the categories that matter here.
func formerCategory(r rune) *unicode.RangeTable {
	switch r {
	case 0x166D, 0x111C9:
		return unicode.P
	case 0x1734:
		return unicode.Mn
	case 0x1CF2, 0x1CF3, 0xA9BD:
		return unicode.Mc
	case 0x1885, 0x1886:
		return unicode.L
	default:
		return nil
	}
}

// wasIn reports whether a character was in a category as of [categoriesVersion].
func wasIn(category *unicode.RangeTable, r rune) bool {
	if former := formerCategory(r); former != nil {
		return former == category
	}
	return unicode.Is(category, r) && existsIn(categoriesVersion, r)
}

func isControl(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r)
	}
	return wasIn(unicode.Cc, r) || wasIn(unicode.Cf, r) || wasIn(unicode.Co, r)
}

// isPunctuation counts ASCII's symbols too, such as $ and +.
func isPunctuation(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsPunct(r) || unicode.IsSymbol(r)
	}
	return wasIn(unicode.P, r)
}

func isNonspacingMark(r rune) bool { return r >= utf8.RuneSelf && wasIn(unicode.Mn, r) }

func isCombiningMark(r rune) bool {
	isMark := unicode.IsMark(r) && formerCategory(r) != unicode.P || formerCategory(r) == unicode.Mc
	return isMark && existsIn(normalFormsVersion, r)
}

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
