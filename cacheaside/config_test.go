package cacheaside

import (
	"math"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func TestErrorsNameTheField(t *testing.T) {
	type config = Config[string]
	rdb, valid := redistest.Closing(t, redis.NewRing(&redis.RingOptions{})), config{TTL: time.Minute, Load: new(table).load}
	for field, spoil := range map[string]func(*config){
		"Name":             func(c *config) { c.Name = "\xff" },
		"Load or LoadMany": func(c *config) { c.Load = nil },
		"TTL":              func(c *config) { c.TTL = 60 },
		"NotFoundTTL":      func(c *config) { c.NotFoundTTL = math.MaxInt64 },
		"Jitter":           func(c *config) { c.Jitter = math.NaN() },
		"StaleFor":         func(c *config) { c.StaleFor = -1 },
		"RefreshAhead":     func(c *config) { c.RefreshAhead = 55 * time.Second },
		"Lease":            func(c *config) { c.Lease = time.Millisecond },
		"LoadTimeout":      func(c *config) { c.LoadTimeout = -1 },
		"MaxLoads":         func(c *config) { c.MaxLoads = -1 },
		"LoadRate":         func(c *config) { c.LoadRate = math.Inf(1) },
		"SecondDelete":     func(c *config) { c.SecondDelete = time.Hour },
		"Filter.Key":       func(c *config) { c.Filter = &Filter{Count: 1} },
		"Filter.Count":     func(c *config) { c.Filter = &Filter{Key: "f"} },
		"Filter.Count and": func(c *config) { c.Filter = &Filter{Key: "f", Count: 1e9} },
		"Filter.ErrorRate": func(c *config) { c.Filter = &Filter{Key: "f", Count: 1, ErrorRate: 1} },
	} {
		cfg := valid
		spoil(&cfg)
		_, err := New(rdb, cfg)
		require.ErrorContains(t, err, "cacheaside: "+field)
	}
	_, err := New(nil, valid)
	require.ErrorContains(t, err, "client is nil")
}
