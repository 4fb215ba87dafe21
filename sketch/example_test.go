package sketch_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/heatsink/heatsink/sketch"
)

func Example() {
	s, err := sketch.New(sketch.Config{K: 2, Bytes: 8 << 10})
	if err != nil {
		log.Fatal(err)
	}
	for key := range strings.FieldsSeq("a b a c a b") {
		s.Add(key, 1)
	}
	fmt.Println(s.Top())
	// Output: [{a 3} {b 2}]
}
