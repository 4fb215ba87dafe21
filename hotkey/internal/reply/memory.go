package reply

import (
	"math"
	"math/bits"
	"reflect"
	"runtime/metrics"
	"slices"
	"sync"
)

// These describe Go's allocator and maps. A test holds them against the live heap.
const (
	// Smaller objects may share a block, but also with garbage, which they keep alive.
	tinyBlock = 16
	pageBytes = 8 << 10
	// Objects with pointers have a header above this size, unless they take whole pages.
	maxHeaderless, headerBytes = 512, 8

	mapBytes, tableBytes, wordBytes = 48, 32, 8
	groupSlots, maxTableSlots       = 8, 1024

	// go-redis reads a string together with the line end that follows it.
	lineEnd = 2
)

// Memory returns the heap that the value holds. It visits every element.
func (r *Reply) Memory() int { return heapOf(reflect.ValueOf(&r.value).Elem()) }

// heapOf returns the bytes that v refers to, without v itself.
func heapOf(v reflect.Value) (bytes int) {
	switch v.Kind() {
	case reflect.String:
		return allocation(v.Len() + lineEnd)
	case reflect.Interface, reflect.Pointer:
		if v.IsNil() {
			return 0
		}
		if v = v.Elem(); v.Kind() != reflect.Map && v.Kind() != reflect.Pointer { // an interface holds these itself
			bytes = allocation(int(v.Type().Size()))
		}
		return bytes + heapOf(v)
	case reflect.Struct:
		for i := range v.NumField() {
			bytes += heapOf(v.Field(i))
		}
	case reflect.Slice:
		element := v.Type().Elem()
		if element.Kind() <= reflect.Complex128 { // a number
			return allocation(v.Cap() * int(element.Size()))
		}
		bytes = pointerAllocation(v.Cap() * int(element.Size()))
		for i := range v.Len() {
			bytes += heapOf(v.Index(i))
		}
	case reflect.Map:
		if v.IsNil() {
			return 0
		}
		key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		bytes = mapHeap(v.Len(), int(key.Type().Size()+max(element.Type().Size(), wordBytes)))
		for entries := v.MapRange(); entries.Next(); {
			key.SetIterKey(entries)
			element.SetIterValue(entries)
			bytes += heapOf(key) + heapOf(element)
		}
	}
	return bytes
}

// mapHeap is for a map that was made for n entries. It has a power of two of
// tables, each with a power of two of slots, which are at most 7/8 full.
func mapHeap(n, slotBytes int) int {
	groups := func(slots int) int { return pointerAllocation(slots / groupSlots * (wordBytes + groupSlots*slotBytes)) }
	if n <= groupSlots {
		return mapBytes + groups(groupSlots*min(n, 1))
	}
	needed := n * 8 / 7
	tables := powerOfTwo((needed + maxTableSlots - 1) / maxTableSlots)
	slots := powerOfTwo(needed / tables)
	// Entries fall into tables by chance, and a table that gets too many doubles.
	var doubled float64
	if mean := float64(n) / float64(tables); tables > 1 {
		doubled = math.Erfc((float64(slots*7/8)-mean)/math.Sqrt(2*mean)) / 2
	}
	grown := 2 * groups(slots)
	if slots < maxTableSlots {
		grown = groups(2 * slots)
	}
	table := float64(groups(slots))*(1-doubled) + float64(grown)*doubled
	return mapBytes + allocation(tables*wordBytes) + tables*(tableBytes+int(table))
}

func powerOfTwo(atLeast int) int { return 1 << bits.Len(uint(atLeast-1)) }

func pointerAllocation(bytes int) int {
	if classes := sizeClasses(); bytes > maxHeaderless && bytes+headerBytes <= classes[len(classes)-1] {
		bytes += headerBytes
	}
	return allocation(bytes)
}

// allocation returns what the allocator takes for an object of that size.
func allocation(bytes int) int {
	if bytes <= tinyBlock {
		return min(bytes, 1) * tinyBlock
	}
	classes := sizeClasses()
	if i, _ := slices.BinarySearch(classes, bytes); i < len(classes) {
		return classes[i]
	}
	return (bytes + pageBytes - 1) / pageBytes * pageBytes
}

// sizeClasses takes the allocator's sizes from the histogram that it keeps of them.
var sizeClasses = sync.OnceValue(func() (classes []int) {
	histogram := []metrics.Sample{{Name: "/gc/heap/allocs-by-size:bytes"}}
	metrics.Read(histogram)
	bounds := histogram[0].Value.Float64Histogram().Buckets
	for _, above := range bounds[1 : len(bounds)-1] {
		classes = append(classes, int(above)-1)
	}
	return classes
})
