package mlir

import "slices"

// Dict holds named attributes, and remembers which have been read, so that none is passed over unnoticed.
//
// A value is an int, a float64, a bool, a string (also for a keyword or a symbol), a []any, a Dict, a [*Dense],
// a [*Sharding], a [*Mesh], or something that no op reads.
type Dict []Entry

// Entry is one attribute of a [Dict].
type Entry struct {
	Name  string
	Value any

	read, ignored bool
}

func (d *Dict) set(name string, value any) { *d = append(*d, Entry{Name: name, Value: value}) }

func (d Dict) index(name string) int {
	return slices.IndexFunc(d, func(e Entry) bool { return e.Name == name })
}

// Get returns an attribute, or nil, and marks it as read.
func (d Dict) Get(name string) any {
	i := d.index(name)
	if i < 0 {
		return nil
	}
	d[i].read = true
	return d[i].Value
}

// Peek returns an attribute, or nil, and leaves it unread.
func (d Dict) Peek(name string) any {
	i := d.index(name)
	if i < 0 {
		return nil
	}
	return d[i].Value
}

// Ignore marks some attributes, and all that they hold, as harmless.
func (d Dict) Ignore(names ...string) {
	for i, e := range d {
		if slices.Contains(names, e.Name) {
			d[i].ignored = true
		}
	}
}

// Unread returns the paths of the attributes that were neither read nor ignored. It looks inside the
// dictionaries that were read: of {a = {b = 1, c = 2}, d = 3}, once a and b are read, that is [[a c] [d]].
func (d Dict) Unread() (paths [][]string) {
	for _, e := range d {
		switch {
		case e.ignored:
		case e.read:
			inner, _ := e.Value.(Dict)
			for _, path := range inner.Unread() {
				paths = append(paths, slices.Insert(path, 0, e.Name))
			}
		default:
			paths = append(paths, []string{e.Name})
		}
	}
	return paths
}
