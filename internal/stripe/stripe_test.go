package stripe

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoAddIsLost(t *testing.T) {
	var c Counter
	var adders sync.WaitGroup
	for range 8 {
		adders.Go(func() {
			for range 20_000 {
				c.Add(1, 3)
			}
		})
	}
	adders.Wait()
	events, bytes := c.Total()
	assert.EqualValues(t, 160_000, events)
	assert.EqualValues(t, 480_000, bytes)
}
