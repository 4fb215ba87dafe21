package fleetdata

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/rules"
)

const version1 = "HSP1 1798761600000000\n" +
	`{"ttl_ms":3600000,"rules":[{"match":"item:*","max_stale":"1s"}],"rules_ms":600000,"pins":[{"key_base64":"/wA=","ms":3600000}]}`

func TestVersion1(t *testing.T) {
	b := Bulletin{
		Serial: 1798761600000000, Rules: []rules.Settings{{Match: "item:*", MaxStale: time.Second}}, RulesUntil: 10 * time.Minute,
		Pins: []Pin{{"\xff\x00", time.Hour}}, Until: time.Hour,
	}
	value, err := b.Encode(0)
	require.NoError(t, err)
	assert.Equal(t, version1, value)

	late, err := Decode(version1, 2_700_000, 15*time.Minute)
	require.NoError(t, err)
	assert.Equal(t, b, late, "a late reader gets the same ends")
	assert.Equal(t, b, late.At(10*time.Minute-1))
	assert.Empty(t, late.At(10*time.Minute).Rules)
	assert.Len(t, late.At(10*time.Minute).Pins, 1)
	assert.Zero(t, late.At(time.Hour))

	extended, err := Decode(version1, 1<<62, 0)
	require.NoError(t, err)
	assert.Equal(t, b, extended, "a longer TTL adds nothing")

	assert.Equal(t, "heatsink:rules:shop:{18}", BulletinKey("shop", 0))
	receipt := Receipt{"p", 2, 1798761600000000, Partly, 3}
	assert.Equal(t, "p 2 1798761600000000 partly 3", receipt.String())
	parsed, ok := ParseReceipt(receipt.String() + " later")
	assert.True(t, ok)
	assert.Equal(t, receipt, parsed)
}

func TestBadValuesAreRefusedWithoutBeingQuoted(t *testing.T) {
	for _, change := range [][2]string{
		{"HSP1", "HSP2"}, {"HSP1", "secret"}, {"}]}", ""}, {"max_stale", "secret"}, {`"1s"`, `"-1s"`},
		{`"match":"item:*"`, `"regexp":"secret("`}, {`"ttl_ms":3600000`, `"ttl_ms":9000000000000000000`},
		{"item:*", strings.Repeat("secret", MaxBytes)},
	} {
		_, err := Decode(strings.Replace(version1, change[0], change[1], 1), 1000, 0)
		require.Error(t, err, change[0])
		assert.NotContains(t, err.Error(), "secret")
	}
	_, err := Decode(version1, -1, 0)
	assert.ErrorContains(t, err, "never expires")

	costly := Bulletin{Serial: 1, Until: time.Hour, Rules: []rules.Settings{{Regexp: regexp.MustCompile(strings.Repeat("x{1000}", 21))}}}
	_, err = costly.Encode(0)
	assert.ErrorContains(t, err, "regexps")
}
