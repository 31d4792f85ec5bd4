package jinja

import "slices"

// attribute is object.name. A method comes before an item of the same name, so `schema.items` is the method.
func (r *rendering) attribute(object any, name string) any {
	if method := methodOf(object, name); method != nil {
		return method
	}
	return r.item(object, name)
}

// item is object[key]. Where there is no such item, it is the attribute of that name.
func (r *rendering) item(object, key any) any {
	name, isName := key.(string)
	switch object := object.(type) {
	case undefined:
		r.cannot("look into", object)
	case *Dict:
		if value, ok := object.get(key); ok {
			return value
		}
	case *namespace:
		if value, ok := object.fields[name]; ok {
			return value
		}
	case *loop:
		return object.field(name)
	case string:
		if index, ok := asInt(key); ok {
			return characterAt(r.read(object), index)
		}
	case []any, tuple:
		if index, ok := asInt(key); ok {
			return itemAt(r.items(object), index)
		}
	}
	if method := methodOf(object, name); method != nil {
		return method
	}
	if !isName {
		name = "an item"
	}
	return undefined{name}
}

// itemAt counts a negative index from the end.
func itemAt[T any](items []T, index int) any {
	if index < 0 {
		index += len(items)
	}
	if index < 0 || index >= len(items) {
		return undefined{"an item past the end"}
	}
	return items[index]
}

func characterAt(text string, index int) any {
	item := itemAt([]rune(text), index)
	if character, ok := item.(rune); ok {
		return string(character)
	}
	return item
}

// slice is object[start:stop:step], where any of the three may be nil.
func (r *rendering) slice(object, start, stop, step any) any {
	switch object := object.(type) {
	case string:
		return string(sliceOf(r, []rune(r.read(object)), start, stop, step))
	case tuple:
		return tuple(sliceOf(r, object, start, stop, step))
	case []any:
		return sliceOf(r, object, start, stop, step)
	default:
		return r.cannot("slice", object)
	}
}

func sliceOf[T any](r *rendering, items []T, start, stop, step any) []T {
	stride, size := 1, len(items)
	if step != nil {
		stride = min(max(r.integer(step), -size-1), size+1)
	}
	if stride == 0 {
		r.fail("the step of a slice cannot be 0")
	}
	// A walk backward starts at the last item and ends before the first.
	lowest, highest := 0, size
	if stride < 0 {
		lowest, highest = -1, size-1
	}
	ends := []int{lowest, highest}
	if stride < 0 {
		slices.Reverse(ends)
	}
	for i, bound := range []any{start, stop} {
		if bound == nil {
			continue
		}
		index := r.integer(bound)
		if index < 0 {
			index += size
		}
		ends[i] = min(max(index, lowest), highest)
	}
	taken := []T{}
	for i := ends[0]; (ends[1]-i)*stride > 0; i += stride {
		taken = append(taken, items[i])
	}
	bytes := itemBytes
	if is[[]rune](items) {
		bytes = 1
	}
	r.allocate(bytes * len(taken))
	return taken
}
