// Package strftime writes times as C's function of that name does.
package strftime

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Format replaces each conversion in a text: "%d %b %Y" gives "05 Mar 2026". As in GNU's, "%-d" gives "5".
func Format(moment time.Time, format string) string {
	var out strings.Builder
	for {
		plain, rest, _ := strings.Cut(format, "%")
		rest, unpadded := strings.CutPrefix(rest, "-")
		if rest == "" {
			return out.String() + format
		}
		field := Field(moment, rest[0])
		for unpadded && len(field) > 1 && (field[0] == '0' || field[0] == ' ') {
			field = field[1:]
		}
		out.WriteString(plain + field)
		format = rest[1:]
	}
}

// layouts holds the conversions of strftime that package time can write.
var layouts = map[byte]string{
	'a': "Mon", 'A': "Monday", 'b': "Jan", 'B': "January", 'c': time.ANSIC, 'd': "02", 'D': "01/02/06",
	'e': "_2", 'F': time.DateOnly, 'h': "Jan", 'H': "15", 'I': "03", 'j': "002", 'm': "01", 'M': "04",
	'n': "\n", 'p': "PM", 'P': "pm", 'r': "03:04:05 PM", 'R': "15:04", 'S': "05", 't': "\t", 'T': time.TimeOnly,
	'x': "01/02/06", 'X': time.TimeOnly, 'y': "06", 'Y': "2006", 'z': "-0700", 'Z': "MST", '%': "%",
}

// Field is what strftime writes for one conversion, such as "2024" for %Y.
func Field(moment time.Time, conversion byte) string {
	if layout, ok := layouts[conversion]; ok {
		return moment.Format(layout)
	}
	sinceSunday := int(moment.Weekday())
	sinceMonday := (sinceSunday + 6) % 7
	isoYear, isoWeek := moment.ISOWeek()
	switch conversion {
	case 'C':
		return fmt.Sprintf("%02d", moment.Year()/100)
	case 'g':
		return fmt.Sprintf("%02d", isoYear%100)
	case 'G':
		return strconv.Itoa(isoYear)
	case 'k':
		return fmt.Sprintf("%2d", moment.Hour())
	case 'l':
		return fmt.Sprintf("%2d", (moment.Hour()+11)%12+1)
	case 's':
		return strconv.FormatInt(moment.Unix(), 10)
	case 'u':
		return strconv.Itoa(sinceMonday + 1)
	case 'U':
		return fmt.Sprintf("%02d", (moment.YearDay()+6-sinceSunday)/7)
	case 'V':
		return fmt.Sprintf("%02d", isoWeek)
	case 'w':
		return strconv.Itoa(sinceSunday)
	case 'W':
		return fmt.Sprintf("%02d", (moment.YearDay()+6-sinceMonday)/7)
	}
	return string([]byte{'%', conversion})
}
