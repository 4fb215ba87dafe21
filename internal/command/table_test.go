package command

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// goRedisTable returns the source of each record in go-redis's copy of COMMAND,
// which covers modules and servers that the tests do not run. It is not exported.
func goRedisTable(t *testing.T) map[string]string {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/redis/go-redis/v9").Output()
	require.NoError(t, err)
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "command_info_snapshot.go"))
	require.NoError(t, err)
	records := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^\t\{Name: "([^"]+)".*`).FindAllStringSubmatch(string(source), -1) {
		records[match[1]] = match[0]
	}
	require.Greater(t, len(records), 500)
	return records
}

func TestTableAgreesWithGoRedis(t *testing.T) {
	// The keys of commands that the servers of the tests may lack, or that go-redis corrects elsewhere.
	examples := map[string]string{
		"cms.merge d 2 a b weights 1 2": "d a b", "tdigest.merge d 1 a override": "d a", "json.debug memory a $": "a",
		"ts.nrange 2 a b - +": "a b", "ts.nrevrange 1 a - +": "a", "sdiffcard 2 a b": "a b", "sunioncard 1 a approx": "a",
		"json.mget a b $": "a b",
	}
	lines := slices.Clone(movable)
	for line, want := range examples {
		assert.Equal(t, strings.Fields(want), keysOf(fields(line)), line)
		lines = append(lines, line)
	}

	for name, record := range goRedisTable(t) {
		has := func(word string) bool { return strings.Contains(record, strconv.Quote(word)) }
		position := func(field string) (n int) {
			if match := regexp.MustCompile(field + `: (-?\d+)`).FindStringSubmatch(record); match != nil {
				n, _ = strconv.Atoi(match[1])
			}
			return n
		}
		args := fields(strings.ReplaceAll(name, "|", " ") + " a b c d e f")
		spec, first := Lookup(args), position("FirstKeyPos")
		if spec.Name == "debug" || first == 0 && strings.Contains(name, "|") || !assert.False(t, spec.Is(Unknown), name) {
			continue
		}
		if has("write") {
			assert.True(t, specs[spec.Name].Is(Write|Flush) || spec.Is(Write), name)
		}
		if has("blocking") {
			assert.True(t, Lookup(fields(name+" block 0")).Is(Fence), name)
		}
		if has("nondeterministic_output") || has("dont_cache") && name != "json.mget" {
			assert.False(t, spec.Is(Repeatable), name)
		} else if has("readonly") && first > 0 && !slices.Contains([]string{"touch", "vrandmember", "cf.compact", "memory", "xinfo"}, spec.Name) {
			assert.True(t, spec.Is(Repeatable), name)
		}
		if slices.ContainsFunc(lines, func(line string) bool { return Lookup(fields(line)).Name == name }) || has("not_key") {
			continue
		}
		assert.False(t, has("movablekeys"), "%s needs an example", name)
		var want []string
		for i := first; i > 0 && i <= (position("LastKeyPos")+len(args))%len(args); i += position("StepCount") {
			want = append(want, args[i].(string))
		}
		assert.Equal(t, want, keysOf(args), name)
	}
}

func TestFlagsFollowTheArguments(t *testing.T) {
	for flags, lines := range map[Flags][]string{
		Repeatable: {
			"xread count 1 streams block 0", "sort_ro get limit 0 1 alpha", "sort store desc", "bitfield set get u8 0",
			"georadius a 1 2 3 km withdist", "georadiusbymember a store 3 km", "TS.GET latest", "ts.range a - +",
		},
		0:             {"sort_ro a BY w*", "sort_ro a get #", "ts.get a LATEST", "ts.nrange 1 a - + latest", "bless get a", "xpending a g"},
		Fence:         {"xread count 1 BLOCK 0 streams a 0", "cluster slots", "cluster"},
		Write:         {"sort a store b", "sort a get x", "bitfield a get u8 0 INCRBY u8 0 1", "georadiusbymember a m 3 km storedist b", "bless set a x", "ft.dropindex dd"},
		Flush | Fence: {"cluster FLUSHSLOT 1", "cluster reset hard", "debug reload", "ft.dropindex i DD", "trimslots ranges 1 0 1"},

		Write | Delete:         {"del a", "hdel a f"},
		Write | Script | Fence: {"eval s 0", "fcall f 0"},
		Script | Fence:         {"evalsha_ro s 0"},
	} {
		for _, line := range lines {
			args := fields(line)
			spec := Lookup(args)
			assert.Equal(t, flags, spec.Flags, line)
			assert.Zero(t, testing.AllocsPerRun(1, func() { Lookup(args) }), line)
		}
	}
	assert.True(t, Lookup([]any{"xread", new("block"), 0, "streams", "a", 0}).Is(Fence))
	assert.False(t, Lookup(fields("sort a")).Names(fields("sort a store b")))
	assert.False(t, Lookup(fields("sort a store b")).Names(fields("sort a")))
}
