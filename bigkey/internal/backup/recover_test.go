package backup

import (
	"encoding/binary"
	"io"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func body(items ...string) string {
	var data []byte
	for _, item := range items {
		data = append(binary.AppendUvarint(data, uint64(len(item))), item...)
	}
	return string(data)
}

func record(name, expiry, member string) string {
	return frame('K', body(name, "", "set", "0", "1", expiry, "0")) + frame('e', body(member)) + frame('.', "")
}

func TestDamageCostsOnlyTheKeyThatItHits(t *testing.T) {
	inner := firstLine + record("not of this file", "0", "m") + frame('Z', "")
	names := []string{"a", "b", "c", "d"}
	for _, member := range []string{"m", inner} {
		file := firstLine
		for _, name := range names {
			file += record(name, "0", member)
		}
		file += frame('Z', "")
		for at := len(firstLine); at < len(file); at++ {
			var want []string
			for i, name := range names {
				if i != (at-len(firstLine))/len(record("a", "0", member)) {
					want = append(want, name)
				}
			}
			for bit := range 8 {
				got, err := readAll(t, file[:at]+string([]byte{file[at] ^ 1<<bit})+file[at+1:])
				require.Error(t, err)
				require.Equal(t, want, got, "byte %d, bit %d", at, bit)
			}
		}
	}
}

func TestKeysAreFoundAfterEveryKindOfDamage(t *testing.T) {
	good := func(name string) string { return record(name, "0", "member") }
	flipped := strings.Replace(good("bad"), "member", "mEmber", 1)
	for name, bad := range map[string]string{
		"zeroed":          strings.Repeat("\x00", 300_000),
		"bytes missing":   good("bad")[:30],
		"no end":          strings.TrimSuffix(good("bad"), frame('.', "")),
		"bad description": record("bad", "soon", "member"),
		"negative expiry": record("bad", "-5", "member"),
		"checksum":        flipped,
	} {
		got, err := readAll(t, firstLine+good("a")+bad+good("b")+good("c")+frame('Z', ""))
		assert.ErrorContains(t, err, "the backup is", name)
		assert.Equal(t, []string{"a", "b", "c"}, got, name)
	}

	twice := firstLine + flipped + good("a") + flipped + good("b") + frame('Z', "")
	got, err := readAll(t, twice)
	assert.ErrorContains(t, err, "a checksum is wrong")
	assert.Equal(t, []string{"a", "b"}, got)
	got, err = readFrom(t, io.MultiReader(strings.NewReader(twice)))
	assert.ErrorContains(t, err, "a checksum is wrong")
	assert.Equal(t, []string{"a", "b"}, got, "through a pipe")

	_, err = readFrom(t, io.MultiReader(strings.NewReader(firstLine+good("bad")[:30]+good("a")+frame('Z', ""))))
	assert.ErrorContains(t, err, "a pipe cannot be")
}

func TestAnExpiryThatWrappedRoundIsTheLatest(t *testing.T) {
	r, err := NewReader(strings.NewReader(firstLine + record("k", strconv.FormatInt(math.MinInt64+3, 10), "m")))
	require.NoError(t, err)
	k, err := r.Next()
	require.NoError(t, err)
	assert.EqualValues(t, int64(math.MaxInt64), k.ExpireAt)
}
