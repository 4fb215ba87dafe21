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

func TestReadings(t *testing.T) {
	for _, name := range []string{"", " a ", "a\x00\xff\n", `a\x00`, `"a"`, "=1;@b\t", "'=1", "cache[eu]", "größe\u202e"} {
		for _, text := range []string{name, Text(name), `"` + Text(name) + `"`, Cell(name)} {
			assert.Contains(t, Readings(text), name, text)
		}
	}
	for _, text := range []string{"plain", `a\x41`, `dir\sub`, "'a'", "`a`", `a"b`} {
		assert.Equal(t, []string{text}, Readings(text))
	}
}
