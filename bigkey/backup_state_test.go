package bigkey

import (
	"bytes"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func doAll(t *testing.T, n node, commands string) {
	t.Helper()
	for command := range strings.SplitSeq(commands, ";") {
		do(t, n, command)
	}
}

// tryBackup removes a key with a backup, whatever its size, and returns the result.
func tryBackup(t *testing.T, addr, key string) string {
	t.Helper()
	opts := RunOptions{Backup: tempPath(t)}
	return ran(t, planned(t, at(addr), UnlinkOptions{Names: []string{key}, Thresholds: Thresholds{MinSize: 1}, ConsumerGroups: true}), opts)[key]
}

func streamInfo(t *testing.T, n node, key string) map[any]any {
	t.Helper()
	return do(t, n, "XINFO STREAM", key).(map[any]any)
}

func TestTheLatestExpiryComesBack(t *testing.T) {
	t.Parallel()
	n := start(t)
	late := func(key string) { assert.Greater(t, do(t, n, "PTTL", key), int64(math.MaxInt64-1<<42), key) }
	assert.Equal(t, all([]string{"forever", "other"}, "restored"), restored(t, at(n.Addr), "testdata/backup-v1-wrapped-expiry", RestoreOptions{}))
	late("forever")

	// TIME's seconds are raised, so the tool's idea of the time is later than the server's.
	ahead := redistest.StartRewriter(t, func() string { return n.Addr }, func(line string) string {
		if len(line) == len("1700000000\r\n") && line[0] == '1' {
			return "3" + line[1:]
		}
		return line
	})
	fill(t, n, "set", "set", 10)
	do(t, n, "PEXPIREAT set", int64(math.MaxInt64))
	parts, err := Split(t.Context(), at(ahead), SplitOptions{Key: "set", Parts: 2})
	require.NoError(t, err)
	late(parts[0].Name)
	restored(t, at(n.Addr), backedUp(t, n, "set"), RestoreOptions{})
	late("set")
}

func TestALastIDBelowADeletedOne(t *testing.T) {
	t.Parallel()
	n := start(t)
	doAll(t, n, "XADD live 1-1 a 1; XADD live 1-10 a 1; XDEL live 1-10")
	if streamInfo(t, n, "live")["max-deleted-entry-id"] == nil {
		t.Skip("the server does not remember deleted ids")
	}
	got := restored(t, at(n.Addr), "testdata/backup-v1-lowered-id", RestoreOptions{})["s"]
	info := streamInfo(t, n, "s")
	assert.Equal(t, []any{int64(1), int64(2), "1-3"}, []any{info["length"], info["entries-added"], info["max-deleted-entry-id"]})
	if n.Do(t.Context(), "XSETID", "live", "1-2").Err() != nil {
		assert.Contains(t, got, "restored: its last id is 1-3, not 1-2")
		assert.Equal(t, "1-3", info["last-generated-id"])
		return
	}
	assert.Equal(t, []any{"restored", "1-2"}, []any{got, info["last-generated-id"]})
	assert.Contains(t, tryBackup(t, n.Addr, "live"), "left: it cannot be copied whole: XSETID")
	assert.True(t, n.has(t, "live"))
}

func TestOddStreamsComeBackOrStay(t *testing.T) {
	t.Parallel()
	n := start(t)
	const most = "9223372036854775807"
	for name, c := range map[string]struct{ needs, commands, stays string }{
		"more read than added":   {"xadd", "XACK s g 1-1 1-2; XTRIM s MAXLEN 1; XSETID s 1-2 ENTRIESADDED 1", ""},
		"delivered long ago":     {"xadd", "XCLAIM s g c 0 1-1 TIME 0 RETRYCOUNT " + most + " JUSTID", ""},
		"the greatest id":        {"xadd", "XADD s 18446744073709551615-18446744073709551615 a 1; XREADGROUP GROUP g c STREAMS s >", ""},
		"a group ahead":          {"xadd", "XGROUP SETID s g 9-9", ""},
		"added has overflowed":   {"xadd", "XSETID s 1-2 ENTRIESADDED " + most + "; XADD s 2-1 a 1", "overflowed"},
		"settings":               {"xcfgset", "XCFGSET s IDMP-DURATION 3600 IDMP-MAXSIZE 7", ""},
		"producers' ids":         {"xcfgset", "XADD s IDMP producer first * a 1", "IDMP ids"},
		"released pending entry": {"xnack", "XNACK s g FAIL IDS 1 1-2", "XNACK"},
	} {
		t.Run(name, func(t *testing.T) {
			doAll(t, n, "FLUSHALL; XADD s 1-1 a 1; XADD s 1-2 a 1 a 2; XGROUP CREATE s g 0; XREADGROUP GROUP g c STREAMS s >")
			if !n.Knows(t, c.needs) || strings.Contains(c.commands, "ENTRIESADDED") && streamInfo(t, n, "s")["entries-added"] == nil {
				t.Skip("the server has no such state")
			}
			doAll(t, n, c.commands)
			state := func() []any {
				pending := do(t, n, "XPENDING s g - + 10").([]any)
				for _, entry := range pending {
					entry.([]any)[2] = entry.([]any)[2].(int64) > time.Hour.Milliseconds()
				}
				return []any{streamInfo(t, n, "s"), do(t, n, "XINFO GROUPS s"), pending}
			}
			before := state()
			if c.stays == "" {
				assert.Equal(t, "restored", restored(t, at(n.Addr), backedUp(t, n, "s"), RestoreOptions{})["s"])
			} else {
				assert.Regexp(t, "^left: it cannot be copied whole: .*"+c.stays, tryBackup(t, n.Addr, "s"))
			}
			assert.Equal(t, before, state())
		})
	}
}

func TestBackupVersion2(t *testing.T) {
	t.Parallel()
	n := start(t)
	got := restored(t, at(n.Addr), "testdata/backup-v2", RestoreOptions{})
	if do(t, n, "XADD probe * a 1"); streamInfo(t, n, "probe")["entries-added"] == nil {
		t.Skip("the server lacks the streams' counters")
	}
	assert.Equal(t, "restored", got["plain"])
	if !n.Knows(t, "xcfgset") {
		assert.Regexp(t, "^left: .*XCFGSET", got["configured"])
		return
	}
	info := streamInfo(t, n, "configured")
	assert.Equal(t, []any{int64(3600), int64(7)}, []any{info["idmp-duration"], info["idmp-maxsize"]})

	do(t, n, "SET text x")
	assert.True(t, bytes.HasPrefix(read(t, backedUp(t, n, "text")), []byte("bigkeyscan backup 1\n")))
	assert.True(t, bytes.HasPrefix(read(t, backedUp(t, n, "configured")), []byte("bigkeyscan backup 2\n")))
}

func TestWhatANewerServerAddsKeepsTheKey(t *testing.T) {
	t.Parallel()
	n := start(t)
	doAll(t, n, "XADD s 1-1 a 1; XGROUP CREATE s g 0; XGROUP CREATECONSUMER s g c; SADD set 1 2")
	for known, key := range map[string]string{"radix-tree-keys": "s", "last-delivered-id": "s", "seen-time": "s", "intset": "set"} {
		newer := redistest.StartRewriter(t, func() string { return n.Addr }, strings.NewReplacer(known, strings.ToUpper(known)).Replace)
		assert.Regexp(t, "^left: it cannot be copied whole: .*"+strings.ToUpper(known), tryBackup(t, newer, key))
		assert.True(t, n.has(t, key))
	}
}

func TestAFieldThatExpiresDuringItsBackupIsNotSavedForever(t *testing.T) {
	t.Parallel()
	n := start(t)
	if !n.Knows(t, "hpexpiretime") {
		t.Skip("the server has no field expiry")
	}
	fill(t, n, "hash", "h", 1000)
	doAll(t, n, "DEBUG SET-ACTIVE-EXPIRE 0; HPEXPIRE h 500 FIELDS 1 f7")
	expiry := time.Now().Add(502 * time.Millisecond)
	// Any look at the field might delete it, which WATCH would see.
	addr := redistest.StartTripwire(t, n.Server, "\r\nHPEXPIRETIME\r\n", 1, func() bool { time.Sleep(time.Until(expiry)); return true })
	assert.Equal(t, "left: it changed meanwhile", tryBackup(t, addr, "h"))
}

func TestRestoreGoesOnPastADamagedKey(t *testing.T) {
	t.Parallel()
	n := start(t)
	doAll(t, n, "SET a first; SET b second; SET c third")
	file := bytes.Replace(read(t, backedUp(t, n, "a", "b", "c")), []byte("second"), []byte("sec"), 1)
	outcomes, err := Restore(t.Context(), at(n.Addr), bytes.NewReader(file), RestoreOptions{})
	assert.ErrorContains(t, err, "damaged")
	assert.Contains(t, resultsByName(outcomes)["b"], "left: the backup is damaged")
	assert.ElementsMatch(t, []string{"a", "c"}, n.Keys(t.Context(), "*").Val())
}
