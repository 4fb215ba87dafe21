package sketch

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnIndexTellsApartKeysThatShareAHash(t *testing.T) {
	x := NewIndex[int](1)
	var values []*int
	for i := range 200 {
		values = append(values, x.Add(uint64(i%70), strconv.Itoa(i), func(v *int) { *v = i }))
	}
	for i := 0; i < 200; i += 3 {
		x.Remove(uint64(i%70), values[i])
	}
	for i := range 200 {
		if found := x.Find(uint64(i%70), strconv.Itoa(i)); i%3 == 0 {
			assert.Nil(t, found)
		} else {
			require.Same(t, values[i], found)
			assert.Equal(t, i, *found)
		}
	}
}
