package keyname

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestText(t *testing.T) {
	for name, want := range map[string]string{
		"item:{42}:größe": "item:{42}:größe",
		"a\x00\xff\n":     `a\x00\xff\n`,
		`a\x00`:           `a\\x00`,
		"\x1b[2J\u202e":   `\x1b[2J\u202e`,
	} {
		assert.Equal(t, want, Text(name))
	}
}
